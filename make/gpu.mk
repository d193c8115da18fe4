# The tests for a real GPU. `make gpu-kit` needs nvcc, and fills one folder that can be copied to a machine with only
# a driver; its `run` runs them there. `make test-gpu` does both here.

NVCC       ?= nvcc
NVCC_FLAGS ?= -arch=all-major
GPU_KIT    := $(BUILD)/gpu-kit

.PHONY: gpu-kit test-gpu

gpu-kit: $(addprefix $(GPU_KIT)/,run gpu-tests bin/trainbox bin/gpu-job)

test-gpu: gpu-kit
	$(GPU_KIT)/run $(if $(FILTER),--filter '$(FILTER)')

test-all: $(if $(shell command -v $(NVCC)),gpu-kit)

$(BUILD)/tests/gpu/%.o: tests/gpu/%.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(call say,CC $<)
	$(CC) $(TEST_FLAGS) -fPIC -c -o $@ $<

# The mock driver, which tests/rigs/with-gpus sets up.
e2e-programs bench: $(addprefix $(BUILD)/tests/gpu/,gpu-job libnvidia-ml.so.1)

$(BUILD)/tests/gpu/gpu-job: $(addprefix $(BUILD)/tests/gpu/,job.o mock_device.o)
	$(call say,LD $@)
	$(CC) -o $@ $^

$(BUILD)/tests/gpu/libnvidia-ml.so.1: $(BUILD)/tests/gpu/mock_nvml.o
	$(call say,LD $@)
	$(CC) -shared -o $@ $^

$(GPU_KIT)/run: tests/gpu/run
	install -D $< $@

$(GPU_KIT)/bin/trainbox: $(BUILD)/trainbox-static
	install -D $< $@

$(GPU_KIT)/bin/gpu-job: tests/gpu/cuda.cu $(BUILD)/tests/gpu/job.o
	@mkdir -p $(@D)
	$(call say,NVCC $<)
	$(NVCC) $(NVCC_FLAGS) -Xcompiler -static-libstdc++,-static-libgcc -o $@ $^

# Criterion cannot be linked statically, so the runner takes along every library that it needs, and their loader.
$(GPU_KIT)/gpu-tests: $(addprefix $(BUILD)/tests/,gpu/hardware.o support/shell.o support/checks.o)
	@mkdir -p $(@D)/lib
	$(call say,LD $@)
	$(CC) -o $@ $^ $(CRITERION) -ljansson
	cp -L $$(ldd $@ | grep -o '/[^ ]*') $(@D)/lib/
	$(CC) -o $@ $^ $(CRITERION) -ljansson -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/lib' \
		-Wl,--dynamic-linker,lib/$$(basename $(@D)/lib/ld-*)
