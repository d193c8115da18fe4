# Adds trainbox to any image. From the top of the repository:
#
#   make static
#   docker build -f docs/examples/Dockerfile --build-arg BASE=your/image -t trainer build
#   docker run trainer python train.py
ARG BASE=pytorch/pytorch
FROM ${BASE}

COPY trainbox-static /usr/local/bin/trainbox

# Every flag of `trainbox run` is also a variable, so `docker run -e TRAINBOX_SHM=32g` overrides these.
ENV TRAINBOX_SHM=15g
ENV TRAINBOX_STALL=30m

ENTRYPOINT ["trainbox", "run", "--"]
