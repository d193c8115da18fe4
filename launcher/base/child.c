#include "base/child.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { LONGEST_OUTPUT = 1 << 20, DYING_MS = 100 };

enum child_result child_run(void (*run)(const void *context, int output), const void *context,
                            int64_t timeout_ms, struct text *text)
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

    const bool ended = read_all_by(now_ms() + timeout_ms, output, LONGEST_OUTPUT, text);
    if (!ended)
        kill(child, SIGKILL);
    /* A child that is stuck in the kernel outlasts SIGKILL, and waitpid() would hang with it. The end of the
     * pipe shows that it is really exiting. */
    if (ended || read_all_by(now_ms() + DYING_MS, output, LONGEST_OUTPUT, text))
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return ended ? CHILD_ENDED : CHILD_KILLED;
}
