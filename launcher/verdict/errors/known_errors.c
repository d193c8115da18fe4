#include "verdict/errors/known_errors.h"

#include "base/cleanup.h"

#include <fnmatch.h>

#define FUTILE .restart = RESTART_IS_FUTILE
#define IF_CROWDED .restart = RESTART_HELPS_IF_CROWDED
#define TRIED .is_often_caught = true, FUTILE
#define LATER .restart = RESTART_HELPS_LATER
#define RESULT .is_result = true, LATER
#define LAUNCH_BLOCKING                                                                                      \
    .variable = "CUDA_LAUNCH_BLOCKING=1", .effect = "makes the error come at the line that caused it"

/* clang-format off */
static const struct library starting_processes = {"subprocess or multiprocessing", "*/@(popen_*|subprocess).py"},
                            torch_load = {"torch.load", "*/torch/@(serialization|_weights_only_unpickler).py"},
                            connections = {"multiprocessing", "*/multiprocessing/@(connection|reduction).py"};

const struct known_error known_errors[] = {
    /* GPUs */
    {"gpu-out-of-memory",
     {"*CUDA out of memory*", "*HIP out of memory*", "*CUDA error: out of memory*",
      "*CUBLAS_STATUS_ALLOC_FAILED*", "*CUDNN_STATUS_ALLOC_FAILED*"}, IF_CROWDED,
     .cure = "Use a smaller batch, mixed precision or activation checkpointing."},
    {"gpu-out-of-memory",
     {"*RESOURCE_EXHAUSTED: Out of memory while trying to allocate*",
      "*RESOURCE_EXHAUSTED: Failed to allocate request for*"}, IF_CROWDED,
     .cure = "Use a smaller batch, bfloat16 or jax.checkpoint.",
     .variable = "XLA_PYTHON_CLIENT_PREALLOCATE=false",
     .effect = "keeps JAX from taking 75% of a GPU that it shares"},
    {"gpu-out-of-memory", {"*OOM when allocating tensor*GPU*"}, IF_CROWDED,
     .cure = "Use a smaller batch or mixed precision.",
     .variable = "TF_FORCE_GPU_ALLOW_GROWTH=true",
     .effect = "keeps TensorFlow from taking all of a GPU that it shares"},
    {"gpu-assert", {"*device-side assert triggered*"}, FUTILE,
     .cure = "A label or an index is probably out of range. On the CPU the error says which.", LAUNCH_BLOCKING},
    {"gpu-illegal-access",
     {"*an illegal memory access was encountered*", "*unspecified launch failure*", "*CUDA_ERROR_ILLEGAL_ADDRESS*"},
     .cure = "A kernel went wrong. If that happens on one GPU only, suspect the GPU.", LAUNCH_BLOCKING},
    {"gpu-hardware", {"*uncorrectable ECC error encountered*", "*uncorrectable NVLink error*"},
     .cause = CAUSE_GPU_FAULT, .cure = "The GPU is faulty. Run on another, and tell whoever runs the machine."},
    {"gpu-wrong-build", {"*no kernel image is available*", "*Torch not compiled with CUDA*"}, FUTILE,
     .cure = "This build of the library has no code for this GPU. Install one that has."},
    {"gpu-wrong-build", {"*Unknown backend*cuda*", "*Unknown backend: 'gpu' requested*"}, FUTILE,
     .cure = "This JAX has no CUDA plugin, or found no GPU. Install JAX with its cuda extra."},
    {"gpu-driver",
     {"*CUDA driver version is insufficient*", "*Found no NVIDIA driver*", "*NVIDIA driver on your system is too old*"},
     FUTILE,
     .cure = "The driver is missing, or too old for this build's CUDA: nvidia-smi shows the newest that it runs.\n"
             "A container gets the driver only if it is started with GPUs."},
    {"gpu-not-found",
     {"*invalid device ordinal*", "*No CUDA GPUs are available*", "*no CUDA-capable device is detected*"}, FUTILE,
     .cure = "The job asked for a GPU that it cannot see. Compare its count of ranks with CUDA_VISIBLE_DEVICES."},
    {"gpu-after-fork", {"*Cannot re-initialize CUDA in forked subprocess*"}, FUTILE,
     .cure = "Keep CUDA out of the workers, or start them with multiprocessing_context=\"spawn\"."},

    /* Shortages */
    {"shm-full",
     {"*unable to write to file </torch_*No space left*", "*unable to allocate shared memory*No space left*",
      "*Error while creating shared memory segment*"},
     .cure = "/dev/shm is probably too small. Make it larger, or use fewer workers."},
    {"disk-quota", {"*Disk quota exceeded*"}, FUTILE, .cause = CAUSE_DISK_FULL,
     .cure = "Delete old checkpoints and caches, or write elsewhere. `quota -s` or `lfs quota` shows the quota."},
    {"disk-full", {"*No space left on device*"}, .cause = CAUSE_DISK_FULL,
     .cure = "Delete old checkpoints and caches, keep fewer of them, or write elsewhere."},
    {"disk-full", {"*unexpected pos * vs *", "*PytorchStreamWriter failed writing file*"},
     .cure = "torch.save could not write its file, which mostly means a full disk or quota. Delete old\n"
             "checkpoints, and the one that was cut short, or save elsewhere."},
    {"locked-memory",
     {"*ibv_reg_mr*Cannot allocate memory*", "*ibv_create_[cq][qp]*Cannot allocate memory*",
      "*register memory*Cannot allocate memory*", "*mlock*Cannot allocate memory*"}, FUTILE,
     .cure = "The job may not lock as much memory as it needs."},
    {"map-limit", {"*unable to mmap * bytes from file <*torch_*Cannot allocate memory*"}, .cause = CAUSE_MAP_LIMIT},
    {"allocation-too-large",
     {"*DefaultCPUAllocator: can't allocate memory*", "*MemoryError: Unable to allocate * for an array*",
      "*RESOURCE_EXHAUSTED: Out of memory allocating * bytes*", "*OOM when allocating tensor*"}, FUTILE,
     .cure = "One array probably is larger than the memory. Check its shape: broadcasting multiplies sizes."},
    {"memory-refused", {"*Cannot allocate memory*", "MemoryError*", "*std::bad_alloc*"}, .cure = NULL},
    {"out-of-memory", {NULL}, .cure = NULL},
    {"thread-limit",
     {"*can't start new thread*", "*Thread creation failed: Resource temporarily unavailable*",
      "*pthread_create failed*Resource temporarily unavailable*", "*fork: *Resource temporarily unavailable*",
      "*: Cannot fork"},
     .cure = "A limit on threads or on address space was probably reached: see `ulimit -u` and `ulimit -v`."},
    {"thread-limit", {"BlockingIOError: *Resource temporarily unavailable"}, .raised_in = &starting_processes,
     .cure = "A limit on processes was probably reached: see `ulimit -u`."},
    {"open-files-limit", {"*Too many open files*", "*received 0 items of ancdata*"},
     .cure = "Close files that are done with, or raise the limit on open files."},

    /* Files */
    {"checkpoint-damaged",
     {"*PytorchStreamReader failed reading zip archive*", "*UnpicklingError: pickle data was truncated*",
      "*SafetensorError: Error while deserializing header*", "*(truncated file: eof = *"}, FUTILE,
     .cure = "The file was probably cut short as it was saved. Go back to the one before. Save under another\n"
             "name and then rename, so that a kill cannot do this."},
    {"checkpoint-damaged", {"EOFError*"}, .raised_in = &torch_load, FUTILE,
     .cure = "The file is probably empty, from a save that was killed. Go back to the one before."},
    {"checkpoint-mismatch", {"*Error(s) in loading state_dict for *"}, TRIED},
    {"data-damaged", {"*.DataLossError: *"}, FUTILE,
     .cure = "A record file or a checkpoint is cut short, or is compressed and was not opened as such."},
    {"hdf5-locked", {"*unable to lock file*Resource temporarily unavailable*"}, LATER,
     .cure = "Another process has the HDF5 file open, probably a worker that was forked while it was open.\n"
             "Close the file before workers start, or start them with \"spawn\"."},
    {"shm-name-taken", {"FileExistsError: *"}, TRIED,
     .cure = "An earlier run probably left that name in /dev/shm. Delete it there, if no job uses it. In a\n"
             "/dev/shm of the job's own, which --shm SIZE gives, names end with the attempt."},

    /* Between processes */
    {"port-in-use", {"*EADDRINUSE*", "*Address already in use*"}, LATER,
     .cure = "Another job has the port, or had it a moment ago. Choose another port."},
    {"rendezvous-timeout",
     {"*client socket has timed out*", "*RendezvousTimeoutError*", "*Timed out after * waiting for clients*"}, LATER,
     .cure = "The ranks did not all meet. Check that each node started, and can reach the master's port."},
    {"unused-parameters", {"*Expected to have finished reduction in the prior iteration*"}, FUTILE},
    {"collective-timeout",
     {"*Watchdog caught collective operation timeout*", "*Timed out waiting *ms for * operation to complete*"}, RESULT,
     .cure = "Another rank died, hung or skipped this collective. Look for the rank that did not time out."},
    {"peer-lost",
     {"*remote process exited or there was a network error*", "*Connection closed by peer*",
      "*gloo*Connection reset by peer*", "*gloo*Broken pipe*", "*DistNetworkError: *Connection*",
      "*JAX distributed service detected fatal errors*"}, RESULT,
     .cure = "Another rank probably failed first. Look at the other ranks' logs or reports."},
    {"child-failed",
     {"*ChildFailedError*", "*DataLoader worker (pid* exited unexpectedly*", "*BrokenProcessPool: *",
      "*CalledProcessError: *", "*ProcessExitedException: *", "*SignalException: Process * got signal*",
      "terminate called without an active exception"}, RESULT},
    {"child-failed", {"Connection*Error: *", "EOFError*", "FileNotFoundError: *"},
     .raised_in = &connections, RESULT},

    /* Mistakes in the code */
    {"missing-module", {"ModuleNotFoundError: *", "ImportError: cannot import name *"}, TRIED},
    {"code-error",
     {"SyntaxError: *", "IndentationError: *", "TabError: *", "NameError: *",
      "AttributeError: module * has no attribute *", "TypeError: * got an unexpected keyword argument *",
      "TypeError: * missing * required * argument*"}, TRIED},
    {"code-error",
     {"jax.errors.Tracer*ConversionError: *", "jax.errors.ConcretizationTypeError: *",
      "jax.errors.UnexpectedTracerError: *", "*Expected all tensors to be on the same device*"}, FUTILE},
};
/* clang-format on */

const size_t known_error_count = COUNT_OF(known_errors);

const struct known_error *known_error_match(const char *line, const char *file)
{
    for (const struct known_error *row = known_errors; row < known_errors + known_error_count; row++)
        for (size_t i = 0; i < COUNT_OF(row->patterns) && row->patterns[i]; i++)
            if (fnmatch(row->patterns[i], line, 0) == 0 &&
                (!row->raised_in || fnmatch(row->raised_in->files, file, FNM_EXTMATCH) == 0))
                return row;
    return NULL;
}

const struct known_error *known_error_of_kind(const char *kind)
{
    for (const struct known_error *row = known_errors; row < known_errors + known_error_count; row++)
        if (equal(row->kind, kind))
            return row;
    return NULL;
}
