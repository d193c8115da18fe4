/* Leaves eight processes that each fork and exit without end, in ever new sessions, so that no list of pids
 * is true for long. They hold a lock on the file "hopping", and give up by themselves after two minutes. */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

int main(void)
{
    const time_t end = time(NULL) + 120;
    if (flock(open("hopping", O_CREAT | O_RDONLY, 0644), LOCK_EX) < 0)
        return 1;
    signal(SIGTERM, SIG_IGN);
    for (int i = 0; i < 8; i++) {
        if (fork() != 0)
            continue;
        while (time(NULL) < end && fork() <= 0)
            setsid();
        _exit(0);
    }
    return 0;
}
