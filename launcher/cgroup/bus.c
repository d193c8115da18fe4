#include "cgroup/bus.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

/* A fixed path and environment, because this may run as root on a user's behalf. */
static bool spawn_busctl(char *const words[], int output, pid_t *pid)
{
    cleanup_free char *runtime = xasprintf("XDG_RUNTIME_DIR=/run/user/%u", geteuid());
    char *const environment[] = {runtime, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    const int result = posix_spawn(pid, "/usr/bin/busctl", &actions, NULL, words, environment);
    posix_spawn_file_actions_destroy(&actions);
    errno = result;
    return result == 0;
}

/* False if it takes too long. */
static bool read_to_end(int fd, struct reply *reply)
{
    const int64_t deadline = now_ms() + SYSTEMD_PATIENCE_SECONDS * SECOND_MS;
    struct pollfd output = {.fd = fd, .events = POLLIN};
    for (size_t used = 0; TEMP_FAILURE_RETRY(poll(&output, 1, ms_until(deadline))) > 0;) {
        const ssize_t length = read(fd, reply->text + used, sizeof reply->text - 1 - used);
        if (length <= 0)
            return true;
        used += (size_t)length;
    }
    return false;
}

static bool run_busctl(char *const words[], struct reply *reply, struct error *err)
{
    /* Each refused limit leads to another try, and a stuck systemd should be waited for only once. */
    static bool stuck;
    int ends[2];
    pid_t pid = 0;
    if (stuck)
        return fail(err, "systemd does not answer");
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot run busctl");
    cleanup_close int output = ends[0];
    const bool started = spawn_busctl(words, ends[1], &pid);
    close_descriptor(&ends[1]);
    if (!started)
        return fail_errno(err, "cannot run /usr/bin/busctl");
    stuck = !read_to_end(output, reply);
    if (stuck)
        kill(pid, SIGKILL);
    /* The status is lost if the caller left SIGCHLD ignored, so the reply's form is what counts. */
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    reply->text[strcspn(reply->text, "\n")] = '\0';
    if (stuck)
        return fail(err, "systemd does not answer");
    return (reply->text[0] && reply->text[1] == ' ') || fail(err, "busctl: %s", reply->text);
}

bool bus_ask(enum bus bus, struct reply *reply, struct error *err, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    CLEANUP(strings_free) struct strings words = {0};
    strings_add(&words, "busctl");
    strings_add(&words, bus == USER_BUS ? "--user" : "--system");
    strings_add(&words, "--");
    for (char *rest = line; rest;)
        strings_add(&words, strsep(&rest, " "));
    *reply = (struct reply){0};
    return run_busctl(words.items, reply, err);
}
