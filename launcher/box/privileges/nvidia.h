/* CUDA needs the kernel module nvidia-uvm, and after a reboot the first CUDA program loads it. It does so
 * through the setuid nvidia-modprobe, which has no such power inside a box. */
#pragma once

/* Has the module loaded if NVIDIA's driver is present and the module's device is missing. Call it outside the
 * box, while nobody else reaps children. A failure does not stop the run, which may need no GPU. */
void nvidia_load_uvm(void);
