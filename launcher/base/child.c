#include "base/child.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { LONGEST_OUTPUT = 1 << 20, DYING_MS = 100 };

/* A child can get stuck in the kernel even as it exits, after it has closed the pipe, and waitpid() would
 * hang with it. */
static bool collect(pid_t child, int cancel, int64_t deadline)
{
    struct pollfd cancelled = {cancel, POLLIN, 0};
    for (int pause_ms = 1; waitpid(child, NULL, WNOHANG) == 0; pause_ms = MIN(2 * pause_ms, DYING_MS / 4))
        if (now_ms() >= deadline || poll(&cancelled, 1, pause_ms) > 0)
            return false;
    return true;
}

enum child_result child_run(void (*run)(const void *context, int output), const void *context,
                            int64_t timeout_ms, struct text *text)
{
    return child_run_unless(-1, run, context, timeout_ms, text);
}

enum child_result child_run_unless(int cancel, void (*run)(const void *context, int output),
                                   const void *context, int64_t timeout_ms, struct text *text)
{
    int ends[2] = {-1, -1};
    const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run(context, ends[1]);
        _exit(0);
    }
    close_descriptor(&ends[1]);
    cleanup_close int output = ends[0];
    if (child < 0)
        return CHILD_NOT_STARTED;

    const int64_t deadline = now_ms() + timeout_ms;
    if (read_all_unless(cancel, deadline, output, LONGEST_OUTPUT, text) && collect(child, cancel, deadline))
        return CHILD_ENDED;
    /* The child may be long gone, with its own child holding the pipe. Where SIGCHLD is ignored, the kernel
     * has then reaped it, and its pid may be another process's. */
    if (waitpid(child, NULL, WNOHANG) == 0)
        kill(child, SIGKILL);
    collect(child, -1, now_ms() + DYING_MS);
    return CHILD_KILLED;
}

bool child_redirect(int output)
{
    static const int kept[] = {STDOUT_FILENO, STDERR_FILENO};
    return dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
           close_other_descriptors(kept, COUNT_OF(kept)) && open("/dev/null", O_RDONLY) == STDIN_FILENO &&
           chdir("/") == 0;
}
