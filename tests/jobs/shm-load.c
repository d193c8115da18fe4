/* Usage: shm-load MODE COUNT
 * Puts a load on /dev/shm, checks every result, and prints what it counted.
 *
 *   churn           makes and drops COUNT segments
 *   hold            makes COUNT segments, then opens each again by name
 *   race            64 processes make COUNT moves each on the same few names
 *   signal-fopen    COUNT fopen("w") under a 100 Hz signal whose handler lacks SA_RESTART
 *   signal-shm      the same with shm_open()
 *   restart-shm     shm_open() under a 10 kHz signal with SA_RESTART */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RACERS = 64, NAMES = 4, FRESH = O_RDWR | O_CREAT | O_EXCL };

static void must(bool worked, const char *what)
{
    if (!worked)
        err(1, "%s", what);
}

static const char *name_of(long number)
{
    static char name[32];
    snprintf(name, sizeof name, "/load-%ld", number);
    return name;
}

/* Only a memfd has no link count while it has a name. */
static bool is_brokered(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

static bool make_segment(long number)
{
    const int fd = shm_open(name_of(number), FRESH, 0600);
    must(fd >= 0 && write(fd, &number, sizeof number) == sizeof number, "making a segment");
    const bool brokered = is_brokered(fd);
    close(fd);
    return brokered;
}

static void churn(long count)
{
    long brokered = 0;
    for (long i = 0; i < count; i++) {
        brokered += make_segment(i);
        must(shm_unlink(name_of(i)) == 0, "shm_unlink");
    }
    printf("%ld brokered\n", brokered);
}

static void hold(long count)
{
    long brokered = 0;
    for (long i = 0; i < count; i++)
        brokered += make_segment(i);
    for (long i = 0, found = -1; i < count; i++) {
        const int fd = shm_open(name_of(i), O_RDONLY, 0);
        must(fd >= 0 && read(fd, &found, sizeof found) == sizeof found && found == i, "reading a segment");
        close(fd);
    }
    printf("%ld intact, %ld brokered\n", count, brokered);
}

/* Whoever makes a name owns it, writes its number in it, and alone removes it. Returns whether it was made.
 */
static bool make_move(long number, atomic_int *owners)
{
    int fd = shm_open(name_of(number), FRESH, 0600);
    const bool made = fd >= 0;
    if (made) {
        must(++owners[number] == 1, "O_EXCL let two processes make one name");
        must(is_brokered(fd) && write(fd, &number, sizeof number) == sizeof number, "writing");
        close(fd);
    } else {
        must(errno == EEXIST, "shm_open with O_EXCL");
    }
    long found = number;
    fd = shm_open(name_of(number), O_RDONLY, 0);
    must(fd >= 0 || (errno == ENOENT && !made), "shm_open");
    const ssize_t length = fd < 0 ? 0 : read(fd, &found, sizeof found);
    must(found == number && (length == sizeof found || (length == 0 && !made)),
         "a name led to another's bytes");
    close(fd);
    if (made) {
        owners[number]--;
        must(shm_unlink(name_of(number)) == 0, "shm_unlink");
    }
    return made;
}

static void race(long count)
{
    struct {
        atomic_int owners[NAMES];
        atomic_long made;
    } *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(shared != MAP_FAILED, "mmap");
    for (long racer = 0; racer < RACERS; racer++) {
        const pid_t pid = fork();
        must(pid >= 0, "fork");
        for (long i = 0; pid == 0 && i < count; i++)
            shared->made += make_move((racer + i) % NAMES, shared->owners);
        if (pid == 0)
            _exit(0);
    }
    for (int status; wait(&status) > 0;)
        must(status == 0, "a racer failed");
    printf("%ld made, %ld refused\n", (long)shared->made, RACERS * count - shared->made);
}

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static bool try_fopen(void)
{
    FILE *file = fopen("/dev/shm/checkpoint", "w");
    return file && fclose(file) == 0;
}

static bool try_shm_open(void)
{
    const int fd = shm_open("/interrupted", FRESH, 0600);
    return fd >= 0 && close(fd) == 0 && shm_unlink("/interrupted") == 0;
}

static void under_signals(bool (*attempt)(void), long count, long hertz, int flags)
{
    const struct sigaction action = {.sa_handler = count_signal, .sa_flags = flags};
    const struct timeval period = {.tv_usec = 1000000 / hertz};
    must(sigaction(SIGALRM, &action, NULL) == 0, "sigaction");
    must(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0, "setitimer");
    long interrupted = 0;
    for (long i = 0; i < count || signals == 0; i++) {
        if (!attempt()) {
            must(errno == EINTR, "a call under signals");
            interrupted++;
        }
    }
    printf("EINTR: %ld under %d signals\n", interrupted, (int)signals);
}

int main(int argc, char **argv)
{
    const char *mode = argc == 3 ? argv[1] : "";
    const long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (strcmp(mode, "churn") == 0)
        churn(count);
    else if (strcmp(mode, "hold") == 0)
        hold(count);
    else if (strcmp(mode, "race") == 0)
        race(count);
    else if (strcmp(mode, "signal-fopen") == 0)
        under_signals(try_fopen, count, 100, 0);
    else if (strcmp(mode, "signal-shm") == 0)
        under_signals(try_shm_open, count, 100, 0);
    else if (strcmp(mode, "restart-shm") == 0)
        under_signals(try_shm_open, count, 10000, SA_RESTART);
    else
        errx(2, "usage: shm-load MODE COUNT");
    return 0;
}
