/* Logs that cannot be provoked without a GPU or a cluster, and the times between their lines. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "verdict/errors/known_errors.h"
#include "verdict/errors/log.h"
#include "verdict/explanation.h"

#include <criterion/criterion.h>
#include <signal.h>

#define EXITED(status) ((status) << 8)
#define RAISES(prefix, exception)                                                                            \
    prefix "Traceback (most recent call last):\n" prefix                                                     \
           "  File \"/src/train.py\", line 16, in <module>\n" prefix "    step()\n" prefix                   \
           "  File \"/env/site-packages/torch/nn.py\", line 9, in forward\n" prefix exception "\n"
#define KEY_ERROR(prefix) RAISES(prefix, "KeyError: 'label'")
#define PEER_LOST(prefix) RAISES(prefix, "RuntimeError: [gloo/pair.cc:547] Connection closed by peer")
#define ENTRY(rank, status)                                                                                  \
    "  rank      : " #rank " (local_rank: 0)\n  exitcode  : " #status " (pid: 4" #rank ")\n"
#define SUMMARY(others, root)                                                                                \
    "Traceback (most recent call last):\n  File \"/env/bin/torchrun\", line 8, in <module>\n"                \
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n=====\nFailures:\n" others         \
    "Root Cause (first observed failure):\n" root "=====\n"
#define WHILE_HANDLING "\nDuring handling of the above exception, another exception occurred:\n\n"
#define CAUGHT                                                                                               \
    "Traceback (most recent call last):\n  File \"/src/data.py\", line 4, in load\nOSError: bad image\n"
#define CHILD_FAILED RAISES("", "subprocess.CalledProcessError: 'eval' returned 1")
#define STEPS "step 1\nstep 2\nstep 3\nstep 4\nstep 5\nstep 6\nstep 7\nstep 8\nstep 9\n"
#define AT_16 " at train.py:16"

/* Everything was written at time 0, except that ordinary lines came at `ordinary_ms`. */
static char *words_for(const char *log, int wait_status, int64_t ordinary_ms, int64_t end_ms)
{
    CLEANUP(logged_errors_free) struct logged_errors errors = {0};
    errors_parse(log, strlen(log), &errors);
    errors.ordinary_ms = errors.written_ms = ordinary_ms;
    const struct job_error error =
        find_first_error(&errors, &(struct ending){.wait_status = wait_status}, end_ms);
    struct text line = {0};
    if (error.form)
        describe_error(&error, &line);
    text_printf(&line, "%s", error.form ? "" : "none");
    return line.data;
}

Test(errors, the_first_cause_is_found_in_a_cascade)
{
    static const struct {
        const char *log;
        int wait_status;
        const char *words;
    } rows[] = {
        {PEER_LOST("[rank0]: ") KEY_ERROR("[rank3]: ") PEER_LOST("[rank2]: "), EXITED(1),
         "rank 3 raised KeyError: 'label'" AT_16},
        /* torchrun's own choice only lost a peer */
        {KEY_ERROR("[rank1]: ") PEER_LOST("[rank0]: ") SUMMARY(ENTRY(1, 1), ENTRY(0, 1)), EXITED(1),
         "rank 1 raised KeyError: 'label'" AT_16},
        /* PyTorch 1.13 labels no line */
        {KEY_ERROR("") PEER_LOST("") SUMMARY(ENTRY(0, -15), ENTRY(2, 1)), EXITED(1),
         "rank 2 raised KeyError: 'label'" AT_16},
        {PEER_LOST("[rank0]: ") SUMMARY(ENTRY(0, 1), ENTRY(2, -9)), EXITED(1), "rank 2 died of SIGKILL"},
        {SUMMARY("", ENTRY(2, 3)), EXITED(1), "rank 2 failed first"},
        {KEY_ERROR(" 7: ") "srun: error: node1: task 7: Exited with exit code 1\n", EXITED(1),
         "rank 7 raised KeyError: 'label'" AT_16},
        {"mpirun noticed that process rank 5 with PID 0 on node a exited on signal 11 (Segmentation "
         "fault).\n",
         EXITED(139), "rank 5 died of SIGSEGV"},
        {"[rank0]: Traceback (most recent call last):\n[rank1]: Traceback (most recent call last):\n"
         "[rank1]:   File \"b.py\", line 2, in <module>\n[rank0]:   File \"a.py\", line 1, in <module>\n"
         "INFO: step 5\n[rank1]: \033[1;35mValueError\033[0m: \033[35mmixed\033[0m\n"
         "[rank0]: RuntimeError: Connection closed by peer\n",
         EXITED(1), "rank 1 raised ValueError: mixed at b.py:2"},
        {RAISES("", "torch.multiprocessing.spawn.ProcessRaisedException:") "\n"
                                                                           "-- Process 2 terminated with the "
                                                                           "following error:\n" KEY_ERROR(""),
         EXITED(1), "rank 2 raised KeyError: 'label'" AT_16},
        {KEY_ERROR("") "terminate called without an active exception\n", SIGABRT,
         "the job raised KeyError: 'label'" AT_16},
        {"Fatal Python error: Segmentation fault\n\nCurrent thread 0x1 (most recent call first):\n"
         "  File \"data.py\", line 4 in decode\n  File \"/x-packages/worker.py\", line 3 in _worker_loop\n"
         "Traceback (most recent call last):\n  File \"/src/train.py\", line 8, in <module>\n"
         "  File \"/lib/python3.14/multiprocessing/connection.py\", line 1, in _recv\n"
         "ConnectionResetError: [Errno 104] Connection reset by peer\n",
         EXITED(1), "a worker died of SIGSEGV at data.py:4"},
        {RAISES("", "ModuleNotFoundError: No module named 'apex'") WHILE_HANDLING KEY_ERROR(""), EXITED(1),
         "the job raised KeyError: 'label'" AT_16},
        {RAISES("", "RuntimeError: CUDA out of memory") WHILE_HANDLING KEY_ERROR(""), EXITED(1),
         "the job raised RuntimeError: CUDA out of memory" AT_16},
        {KEY_ERROR("") WHILE_HANDLING
         "Traceback (most recent call last):\n  File \"/src/fallback.py\", line 3, in "
         "<module>\nValueError\n",
         EXITED(1), "the job raised ValueError at fallback.py:3"},
        {"  File \"a.py\", line 1, in <module>\n    work()\nDone: all\n", EXITED(1), "none"},
        {KEY_ERROR(""), SIGKILL, "none"},
        {KEY_ERROR("") CHILD_FAILED, EXITED(1), "the job raised KeyError: 'label'" AT_16},
        {KEY_ERROR("") STEPS CHILD_FAILED, EXITED(1),
         "the job raised subprocess.CalledProcessError: 'eval' returned 1" AT_16},
        {CAUGHT STEPS CHILD_FAILED, EXITED(1),
         "the job raised subprocess.CalledProcessError: 'eval' returned 1" AT_16},
        {CAUGHT STEPS SUMMARY("", ENTRY(2, 1)), EXITED(1),
         "rank 2 probably failed with OSError: bad image at data.py:4"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        cleanup_free char *words = words_for(rows[i].log, rows[i].wait_status, 0, 0);
        cr_expect_str_eq(words, rows[i].words, "row %zu: %s", i, words);
    }
}

Test(errors, time_tells_an_exit_from_a_job_that_went_on)
{
    static const struct {
        const char *log;
        int64_t written_s, end_s;
        const char *words;
    } rows[] = {
        {KEY_ERROR(""), 0, 1, "the job raised"},
        {KEY_ERROR(""), 0, 10, "the job probably failed with"},
        {KEY_ERROR(""), 0, 20, "none"},
        {KEY_ERROR("") "step 2\n", 1, 1, "none"},
        {KEY_ERROR("") "wandb: uploading\n", 300, 301, "the job raised"},
        {KEY_ERROR("[rank1]: ") "step 2\n", 1, 20, "rank 1 raised"},
        {KEY_ERROR("[pid7]: "), 0, 1, "the job raised"},
        {KEY_ERROR("[pid7]: "), 0, 10, "the job probably failed with"},
        {KEY_ERROR("[pid7]: "), 40, 40, "none"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        cleanup_free char *words =
            words_for(rows[i].log, EXITED(1), rows[i].written_s * SECOND_MS, rows[i].end_s * SECOND_MS);
        cr_expect(starts_with(words, rows[i].words), "row %zu: %s", i, words);
    }
}

/* As the libraries print them. */
static const struct {
    const char *kind, *text, *file;
} texts[] = {
    {"gpu-out-of-memory", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.", ""},
    {"gpu-out-of-memory",
     "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1.50GiB", ""},
    {"gpu-out-of-memory", "ResourceExhaustedError: OOM when allocating tensor with shape[9] on /device:GPU:0",
     ""},
    {"gpu-assert", "RuntimeError: CUDA error: device-side assert triggered", ""},
    {"gpu-illegal-access", "RuntimeError: CUDA error: an illegal memory access was encountered", ""},
    {"gpu-hardware", "RuntimeError: CUDA error: uncorrectable ECC error encountered", ""},
    {"gpu-wrong-build", "AssertionError: Torch not compiled with CUDA enabled", ""},
    {"gpu-wrong-build", "RuntimeError: Unknown backend cuda. Available backends are ['cpu']", ""},
    {"gpu-driver", "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version",
     ""},
    {"gpu-not-found", "RuntimeError: CUDA error: invalid device ordinal", ""},
    {"gpu-after-fork", "RuntimeError: Cannot re-initialize CUDA in forked subprocess. To use CUDA with", ""},
    {"shm-full", "RuntimeError: unable to write to file </torch_1_2_3>: No space left on device (28)", ""},
    {"disk-quota", "OSError: [Errno 122] Disk quota exceeded", ""},
    {"disk-full", "OSError: [Errno 28] No space left on device", ""},
    {"disk-full", "RuntimeError: [enforce fail at inline_container.cc:668] . unexpected pos 704 vs 598", ""},
    {"locked-memory", "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", ""},
    {"map-limit",
     "RuntimeError: unable to mmap 72 bytes from file </torch_9_3_2>: Cannot allocate memory (12)", ""},
    {"allocation-too-large",
     "ResourceExhaustedError: OOM when allocating tensor with shape[9] on /device:CPU:0", ""},
    {"memory-refused", "OSError: [Errno 12] Cannot allocate memory", ""},
    {"thread-limit", "RuntimeError: can't start new thread", ""},
    {"thread-limit", "BlockingIOError: [Errno 11] Resource temporarily unavailable",
     "/multiprocessing/popen_fork.py"},
    {NULL, "BlockingIOError: [Errno 11] Resource temporarily unavailable", "/src/lock.py"},
    {"open-files-limit", "RuntimeError: received 0 items of ancdata", ""},
    {"checkpoint-damaged", "OSError: Unable to synchronously open file (truncated file: eof = 5000, sblock",
     ""},
    {"checkpoint-damaged", "EOFError", "/x-packages/torch/_weights_only_unpickler.py"},
    {NULL, "EOFError: EOF when reading a line", "/src/train.py"},
    {"checkpoint-mismatch", "RuntimeError: Error(s) in loading state_dict for Linear:", ""},
    {"data-damaged", "tensorflow.python.framework.errors_impl.DataLossError: corrupted record at 0", ""},
    {"hdf5-locked",
     "OSError: (unable to lock file, errno = 11, error message = 'Resource temporarily unavailable')", ""},
    {"shm-name-taken", "FileExistsError: [Errno 17] File exists: '/index'", ""},
    {"port-in-use", "DistNetworkError: The server socket has failed to listen. code: -98, name: EADDRINUSE",
     ""},
    {"rendezvous-timeout",
     "torch.distributed.DistNetworkError: The client socket has timed out after 60000ms", ""},
    {"unused-parameters", "RuntimeError: Expected to have finished reduction in the prior iteration before",
     ""},
    {"collective-timeout", "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3", ""},
    {"peer-lost", "NCCL error: remote process exited or there was a network error, NCCL version 2.20.5", ""},
    {"child-failed", "RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly", ""},
    {"child-failed", "EOFError", "/lib/python3.11/multiprocessing/connection.py"},
    {"missing-module", "ModuleNotFoundError: No module named 'cv2'", ""},
    {"code-error", "NameError: name 'pirnt' is not defined", ""},
    {"code-error", "jax.errors.TracerBoolConversionError: Attempted boolean conversion of traced array", ""},
    {NULL, "OSError: [Errno 28] inotify watch limit reached", ""},
    {NULL, "AttributeError: 'NoneType' object has no attribute 'shape'", ""},
};

Test(errors, each_row_of_the_table_has_a_text_that_reaches_it)
{
    cleanup_free bool *reached = xcalloc(known_error_count, sizeof *reached);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct known_error *row = known_error_match(texts[i].text, texts[i].file);
        cr_expect_str_eq(row ? row->kind : "", texts[i].kind ?: "", "%s", texts[i].text);
        if (row)
            reached[row - known_errors] = true;
    }
    for (size_t i = 0; i < known_error_count; i++)
        cr_expect(reached[i] || !known_errors[i].patterns[0], "no text for %s", known_errors[i].patterns[0]);
}

Test(errors, advice_on_a_leak_fits_the_framework)
{
    static const struct settings settings;
    struct evidence evidence = {.oom = {{true, 60 * SECOND_MS}, .kills = 1}};
    for (uint64_t second = 1; second <= 60; second++)
        trend_add(&evidence.oom.before.trend, (int64_t)second * SECOND_MS, second << 24);
    evidence.oom.before.latest.heap = evidence.oom.before.ceiling.size = 60 << 24;
    for (evidence.frameworks = FRAMEWORK_PYTORCH; evidence.frameworks <= FRAMEWORK_JAX;
         evidence.frameworks++) {
        CLEANUP(explanation_free) struct explanation explanation = {0};
        explain_out_of_memory(&(struct facts){&settings, NULL, &evidence}, &explanation);
        cr_expect_eq(strstr(explanation.advice.data, ".item()") != NULL,
                     evidence.frameworks == FRAMEWORK_PYTORCH);
        cr_expect_eq(strstr(explanation.advice.data, "In JAX") != NULL, evidence.frameworks == FRAMEWORK_JAX);
    }
}
