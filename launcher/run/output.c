#include "run/output.h"

#include "base/channel.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/log.h"
#include "report/history.h"
#include "report/target.h"
#include "run/logout.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { LONGEST_ANSWER = 4096 };

bool output_detach(struct output *output, pid_t *supervisor, struct error *err)
{
    cleanup_close int callers = -1;
    cleanup_close int supervisors = -1;
    const pid_t caller = getpid();
    if (caller == 1)
        return fail(err,
                    "--detach: this container would end as soon as trainbox returned; detach the container "
                    "instead, as with `docker run -d`");
    if (!channel_open(&callers, &supervisors, err))
        return false;
    *supervisor = fork();
    /* Until the job has started, Ctrl-C must still call the run off. */
    if (*supervisor < 0 || (*supervisor == 0 && (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)))
        return fail_errno(err, "--detach: cannot go into the background");
    if (*supervisor == 0 && getppid() != caller)
        _exit(STATUS_REFUSED);
    output->waiting_caller = take_descriptor(*supervisor == 0 ? &supervisors : &callers);
    return true;
}

int output_await_start(struct output *output, pid_t supervisor)
{
    char name[LONGEST_ANSWER] = "";
    signal(SIGCHLD, SIG_DFL); /* ignored, it would lose the supervisor's status */
    const ssize_t length = RETRIED(recv(output->waiting_caller, name, sizeof name - 1, 0), ECONNRESET);
    close_descriptor(&output->waiting_caller);
    if (length > 0) {
        puts(name);
        warn_if_logout_ends(supervisor);
        return 0;
    }
    int status = 0;
    if (waitpid(supervisor, &status, 0) < 0)
        return STATUS_REFUSED;
    return WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

static int open_log(const struct settings *settings, const char *path, struct report *report,
                    struct error *err)
{
    if (!path && settings->history == HISTORY_OFF) {
        fail(err, "--detach keeps the job's output in the history, which is off; add --log FILE");
        return -1;
    }
    const int log = path ? log_file_open(path, &report->log, err) : history_open_log(report, err);
    if (log < 0 && path)
        fail_within(err, "--log");
    else if (log < 0)
        fail_advising(err, "give --detach a --log FILE");
    return log;
}

bool output_redirect(struct output *output, const struct settings *settings, const char *path,
                     struct report *report, struct error *err)
{
    if (!path && !settings->detach)
        return true;
    cleanup_close int log = open_log(settings, path, report, err);
    if (log < 0)
        return false;
    struct stat status;
    report->log_start = fstat(log, &status) == 0 ? (uint64_t)status.st_size : 0;
    cleanup_close int nothing = settings->detach ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    output->callers_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    return (output->callers_stderr >= 0 && (!settings->detach || dup2(nothing, STDIN_FILENO) >= 0) &&
            dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0) ||
           fail_errno(err, "cannot send the job's output to its log");
}

void output_warn(const struct output *output, const char *line)
{
    log_warning("%s", line);
    if (output_awaits_start(output) && dup2(output->callers_stderr, STDERR_FILENO) >= 0) {
        log_warning("%s", line);
        dup2(STDOUT_FILENO, STDERR_FILENO);
    }
}

void output_job_started(struct output *output, const char *name)
{
    if (output->waiting_caller >= 0) {
        prctl(PR_SET_PDEATHSIG, 0);
        RETRIED(send(output->waiting_caller, name, strlen(name), MSG_NOSIGNAL), EPIPE);
    }
    close_descriptor(&output->waiting_caller);
    close_descriptor(&output->callers_stderr);
}

void output_job_refused(struct output *output, const struct error *err)
{
    if (!output_awaits_start(output))
        return;
    log_error("%s", err->message);
    dup2(output->callers_stderr, STDERR_FILENO);
    close_descriptor(&output->callers_stderr);
}
