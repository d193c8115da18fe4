# Training with PyTorch on one machine.
version: 1

# Every step allocates large tensors afresh. With huge pages they take far fewer page faults. The price is
# more memory for a job that touches large arrays sparsely.
thp: on

env:
  # OpenCV's thread pool does not survive the fork of a DataLoader worker, which can then hang or crash, and
  # the workers keep the CPUs busy anyway. 0 would mean "not set". This reaches OpenCV's own pool. With a
  # build on TBB (Debian's) or OpenMP (conda-forge's), call cv2.setNumThreads(1).
  OPENCV_FOR_THREADS_NUM: 1
