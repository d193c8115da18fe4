#include "support/shell.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FORMAT_INTO(result, format)                                                                          \
    do {                                                                                                     \
        va_list args;                                                                                        \
        va_start(args, format);                                                                              \
        if (vasprintf(&(result), format, args) < 0)                                                          \
            abort();                                                                                         \
        va_end(args);                                                                                        \
    } while (0)

const char *textf(const char *format, ...)
{
    char *text = NULL;
    FORMAT_INTO(text, format);
    return text;
}

static char *read_bytes(const char *path, size_t *length)
{
    char *bytes = NULL;
    FILE *copy = open_memstream(&bytes, length);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    char chunk[4096];
    for (ssize_t count; (count = read(fd, chunk, sizeof chunk)) > 0;)
        fwrite(chunk, 1, (size_t)count, copy);
    close(fd);
    fclose(copy);
    return bytes;
}

/* Every command carries the scratch folder in its environment, which marks its descendants wherever they go.
 */
static void for_each_survivor(void (*visit)(pid_t pid, void *data), void *data)
{
    const char *mark = textf("SCRATCH=%s", scratch());
    DIR *pids = opendir("/proc");
    for (const struct dirent *entry; pids && (entry = readdir(pids));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        size_t length = 0;
        char *environment = pid > 0 ? read_bytes(textf("/proc/%d/environ", pid), &length) : NULL;
        if (environment && memmem(environment, length, mark, strlen(mark) + 1))
            visit(pid, data);
        free(environment);
    }
    if (pids)
        closedir(pids);
}

static void list_survivor(pid_t pid, void *list)
{
    fprintf(list, "%d %s", pid, file_text(textf("/proc/%d/comm", pid)));
}

const char *survivors(void)
{
    char *text = NULL;
    size_t length = 0;
    FILE *list = open_memstream(&text, &length);
    for_each_survivor(list_survivor, list);
    fclose(list);
    return text;
}

static void kill_survivor(pid_t pid, void *unused)
{
    (void)unused;
    kill(pid, SIGKILL);
}

static void kill_survivors(void)
{
    for_each_survivor(kill_survivor, NULL);
}

const char *scratch(void)
{
    static char path[256];
    if (path[0] == '\0') {
        cr_assert(getenv("STAGE"), "run the end-to-end tests with `make test-e2e`");
        snprintf(path, sizeof path, "%s/scratch/XXXXXX", getenv("STAGE"));
        cr_assert(mkdtemp(path) && chmod(path, 01777) == 0 && chdir(path) == 0);
        atexit(kill_survivors);
    }
    return path;
}

const char *file_text(const char *path)
{
    size_t length = 0;
    scratch();
    return read_bytes(path, &length);
}

void write_file(const char *path, const char *content)
{
    scratch();
    FILE *file = fopen(path, "we");
    cr_assert(file && fputs(content, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

/* Pauses between two looks at a condition. False once the patience that began at `since` is used up. */
static bool keep_waiting(time_t since)
{
    usleep(5000);
    return time(NULL) - since < PATIENCE_SECONDS;
}

/* Gives the command what a login shell would: a session, default signals and no stray descriptors. */
__attribute__((noreturn)) static void become(const char *command, const struct child *child, int input)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    setsid();
    dup2(input, STDIN_FILENO);
    dup2(open(child->out_path, O_WRONLY | O_APPEND), STDOUT_FILENO);
    dup2(open(child->err_path, O_WRONLY | O_APPEND), STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    setenv("SCRATCH", scratch(), 1);
    setenv("XDG_STATE_HOME", textf("%s.state", scratch()), 1); /* each test has a history of its own */
    unsetenv("BXFI_MAP"); /* Criterion's own: a test program that found it would take itself for a worker */
    execlp("bash", "bash", "-c", command, NULL);
    _exit(127);
}

struct child start(const char *format, ...)
{
    static unsigned started;
    char *command = NULL;
    FORMAT_INTO(command, format);
    struct child child = {0};
    snprintf(child.out_path, sizeof child.out_path, ".stdout.%u", started);
    snprintf(child.err_path, sizeof child.err_path, ".stderr.%u", started++);
    write_file(child.out_path, "");
    write_file(child.err_path, "");
    int input[2];
    cr_assert(chmod(child.out_path, 0666) == 0 && chmod(child.err_path, 0666) == 0);
    cr_assert(pipe2(input, O_CLOEXEC) == 0);
    child.pid = fork();
    if (child.pid == 0)
        become(command, &child, input[0]);
    cr_assert(child.pid > 0);
    close(input[0]);
    child.input = input[1];
    return child;
}

static const char *output_so_far(const struct child *child)
{
    return textf("stdout:\n%s\nstderr:\n%s", file_text(child->out_path), file_text(child->err_path));
}

struct outcome finish(struct child *child)
{
    close(child->input);
    int status = 0;
    for (const time_t since = time(NULL); waitpid(child->pid, &status, WNOHANG) == 0;)
        if (!keep_waiting(since))
            cr_assert_fail("the command did not end\n%s", output_so_far(child));
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return (struct outcome){.status = signal ? 128 + signal : WEXITSTATUS(status),
                            .signal = signal,
                            .out = file_text(child->out_path),
                            .err = file_text(child->err_path)};
}

struct outcome sh(const char *format, ...)
{
    char *command = NULL;
    FORMAT_INTO(command, format);
    struct child child = start("%s", command);
    return finish(&child);
}

static bool has_ended(const struct child *child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid != 0;
}

/* Returns the offset just past `text`. */
static size_t await_text(const struct child *child, const char *path, size_t from, const char *text)
{
    for (const time_t since = time(NULL);;) {
        const bool ended = has_ended(child);
        size_t length = 0;
        char *output = read_bytes(path, &length);
        const char *found = strstr(output + from, text);
        const size_t end = found ? (size_t)(found - output) + strlen(text) : 0;
        free(output);
        if (end > 0)
            return end;
        if (ended || !keep_waiting(since))
            cr_assert_fail("\"%s\" never came\n%s", text, output_so_far(child));
    }
}

const char *await_output(struct child *child, const char *text)
{
    child->seen = await_text(child, child->out_path, child->seen, text);
    return file_text(child->out_path) + child->seen;
}

void await_error(const struct child *child, const char *text)
{
    await_text(child, child->err_path, 0, text);
}

void await_success(const char *format, ...)
{
    char *command = NULL;
    FORMAT_INTO(command, format);
    for (const time_t since = time(NULL); sh("%s", command).status != 0;)
        if (!keep_waiting(since))
            cr_assert_fail("never true: %s", command);
}

void await_no_survivors(void)
{
    for (const time_t since = time(NULL); *survivors();)
        if (!keep_waiting(since))
            cr_assert_fail("still there:\n%s", survivors());
}
