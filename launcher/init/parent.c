#include "init/parent.h"

#include "base/error.h"
#include "init/init.h"

#include <sys/wait.h>
#include <unistd.h>

void parent_run(pid_t job, int channel)
{
    for (siginfo_t seen;
         RETRIED(waitid(P_ALL, 0, &seen, WEXITED | WSTOPPED | WNOWAIT | __WALL), ECHILD) == 0;) {
        const bool stopped = seen.si_code == CLD_STOPPED || seen.si_code == CLD_TRAPPED;
        if (seen.si_pid == job && !stopped)
            break;
        /* WNOWAIT left the event in place, so take it. There are other children only if the job has used
         * CLONE_PARENT. */
        siginfo_t taken = {0};
        waitid(P_PID, (id_t)seen.si_pid, &taken, (stopped ? WSTOPPED : WEXITED) | WNOHANG | __WALL);
        if (taken.si_pid == job)
            message_send_suspended(channel, taken.si_status);
    }
    _exit(0);
}
