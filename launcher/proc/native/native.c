/* Under Yama only the supervisor may read the job, so it captures the threads. A child unwinds them, since a
 * crash of the supervisor would end the job. */
#include "proc/native/capture.h"

#include "base/child.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/thread.h"

#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>

enum {
    MOST_READERS = 8,
    TIMEOUT_MS = 2000,
    UNWIND_TIMEOUT_MS = 1500,
    NOBODY = 65534,
    LARGEST_VDSO = 32 << 10
};

struct unwinding {
    pid_t pid;
    const struct interpreter *process;
    const struct capture *captures;
    size_t count;
};

/* The job chose the path, and may have put a device there since. Merely opening one can have effects. */
static int open_library(pid_t pid, const char *name)
{
    struct stat status;
    cleanup_free char *path = xasprintf("%s%s", proc_path(pid, "root").text, name);
    cleanup_close int place = open(path, O_PATH | O_CLOEXEC);
    cleanup_free char *again = xasprintf("/proc/self/fd/%d", place);
    return fstat(place, &status) == 0 && S_ISREG(status.st_mode) ? open(again, O_RDONLY | O_CLOEXEC) : -1;
}

/* The kernel's own library has no file. A thread that spins is often in it, reading the clock. */
static int copy_vdso(const struct interpreter *process, const struct image *image)
{
    uint8_t bytes[LARGEST_VDSO];
    struct memory memory = memory_of(&process->fd);
    const size_t size = MIN(image->end - image->start, sizeof bytes);
    cleanup_close int copy = memfd_create("vdso", MFD_CLOEXEC);
    return memory_read(&memory, image->start, bytes, size) && write(copy, bytes, size) == (ssize_t)size
               ? take_descriptor(&copy)
               : -1;
}

/* Root may lack the capability, or have no other ids in its user namespace. Then it stays as it is. */
static bool become_nobody(void)
{
    if (geteuid() != 0)
        return true;
    return (setgroups(0, NULL) == 0 || errno == EPERM) &&
           (setresgid(NOBODY, NOBODY, NOBODY) == 0 || errno == EPERM || errno == EINVAL) &&
           (setresuid(NOBODY, NOBODY, NOBODY) == 0 || errno == EPERM || errno == EINVAL);
}

/* The child needs none of the supervisor's descriptors, and no privilege once the libraries are open. */
static void unwind_all(const void *context, int output)
{
    const struct unwinding *unwinding = context;
    const struct images *images = &unwinding->process->images;
    if (!close_other_descriptors((int[]){output, unwinding->process->fd}, 2))
        return;
    cleanup_free int *files = xcalloc(images->count, sizeof *files);
    for (size_t i = 0; i < images->count; i++)
        files[i] = equal(images->items[i].path, "[vdso]")
                       ? copy_vdso(unwinding->process, &images->items[i])
                       : open_library(unwinding->pid, images->items[i].path);
    if (!become_nobody())
        return;
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a change of user clears it */
    unwind_captures(unwinding->captures, unwinding->count, unwinding->process, files, output);
}

static bool is_plumbing(const struct interpreter *process, const struct image *image)
{
    static const char *const names[] = {"libc.",    "libc-",     "ld-",    "libpthread", "librt",
                                        "libgcc_s", "libstdc++", "libffi", "[vdso]"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (starts_with(basename(image->path), names[i]))
            return true;
    return strstr(image->path, "/lib-dynload/") ||
           (process->match == KNOWN_PYTHON && image->start == process->layout.image);
}

/* What the child wrote is not trusted. */
static void add_frames(const struct text *output, const struct interpreter *process,
                       struct native_stacks *stacks)
{
    struct unwound_frame unwound;
    for (size_t at = 0; at + sizeof unwound <= output->length; at += sizeof unwound) {
        memcpy(&unwound, output->data + at, sizeof unwound);
        const struct image *image = image_at(&process->images, unwound.address);
        if (!image || unwound.capture >= stacks->count)
            return;
        struct native_frame frame = {.offset = unwound.address - image->start,
                                     .state = unwound.state,
                                     .is_plumbing = is_plumbing(process, image)};
        snprintf(frame.library, sizeof frame.library, "%s", basename(image->path));
        memcpy(frame.function, unwound.function, sizeof frame.function - 1);
        LIST_APPEND(&stacks->items[unwound.capture], frame);
    }
}

struct reading {
    struct thread threads[NATIVE_MOST_THREADS];
    size_t count;
    struct native_stacks stacks;
};

static void run_reading(void *context)
{
    struct reading *reading = context;
    CLEANUP(interpreter_close) struct interpreter process;
    interpreter_open(reading->threads[0].id, &process);
    if (process.fd < 0)
        return;
    bool may_trace = false;
    for (size_t i = 0; i < reading->count; i++)
        may_trace |= reading->threads[i].state == 'R';
    may_trace = may_trace && ptrace_is_safe();
    cleanup_free struct capture *captures = xcalloc(reading->count, sizeof *captures);
    for (size_t i = 0; i < reading->count; i++) {
        capture_thread(reading->threads[i].id, may_trace && reading->threads[i].state == 'R', &process,
                       &captures[i]);
        LIST_APPEND(&reading->stacks, (struct native_stack){.thread = reading->threads[i].id});
    }
    CLEANUP(text_free) struct text output = {0};
    child_run(unwind_all, &(struct unwinding){reading->threads[0].id, &process, captures, reading->count},
              UNWIND_TIMEOUT_MS, &output);
    add_frames(&output, &process, &reading->stacks);
}

static void free_reading(void *context)
{
    native_stacks_free(&((struct reading *)context)->stacks);
    free(context);
}

void native_stacks_read(const struct threads *threads, struct native_stacks *stacks)
{
    static struct async_kind readings = {.run = run_reading, .release = free_reading, .most = MOST_READERS};
    if (threads->count == 0)
        return;
    struct reading *reading = xcalloc(1, sizeof *reading);
    reading->count = MIN(threads->count, NATIVE_MOST_THREADS);
    memcpy(reading->threads, threads->items, reading->count * sizeof *threads->items);
    struct async *reader = async_run(&readings, reading, TIMEOUT_MS);
    if (!reader)
        return;
    *stacks = reading->stacks;
    reading->stacks = (struct native_stacks){0};
    async_abandon(reader);
}

void native_stacks_free(struct native_stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++)
        free(stacks->items[i].items);
    free(stacks->items);
    *stacks = (struct native_stacks){0};
}
