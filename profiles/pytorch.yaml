# Training with PyTorch on one machine.
version: 1

# Every step allocates large tensors afresh. With huge pages they take far fewer page faults. The price is
# more memory for a job that touches large arrays sparsely.
thp: on

# Tells which rank raised what wherever stderr goes, gets the stack of a worker that crashes, and keeps printed lines
# from being lost in a kill.
python-hook: on

env:
  # OpenCV's thread pool does not survive the fork of a DataLoader worker, which can then hang or crash, and
  # the workers keep the CPUs busy anyway. 0 would mean "not set". Builds on TBB (Debian's) or OpenMP
  # (conda-forge's) ignore the variable, so the hook passes it to cv2.setNumThreads().
  OPENCV_FOR_THREADS_NUM: 1
