/* Usage: as-level LEVEL COMMAND...
 * Becomes COMMAND at one level of privilege, in a mount namespace whose /dev/shm has Docker's 64 MB.
 *
 *   root          as the caller
 *   user          an ordinary user who may make user namespaces
 *   unprivileged  the same user, refused namespaces and mounts as in a stock container
 *   no-mount      is granted a user namespace and then refused the mount, as on Ubuntu 24.04
 *   no-proc       may mount a tmpfs but no fresh /proc, as in Podman */
#include <err.h>
#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

enum { ORDINARY_ID = 4242 };

static void must(bool worked, const char *what)
{
    if (!worked)
        err(99, "%s", what);
}

static void refuse_calls(bool namespaces_too)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int failed = seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0);
    failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(mount), 0);
    if (namespaces_too) {
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(unshare), 0);
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                   SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER));
    }
    must(!failed && seccomp_load(filter) == 0, "seccomp");
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(99, "usage: as-level LEVEL COMMAND...");
    const char *level = argv[1];
    must(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0, "unshare");
    must(mount("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "size=64m,mode=1777") == 0, "mount");

    if (strcmp(level, "unprivileged") == 0 || strcmp(level, "no-mount") == 0)
        refuse_calls(strcmp(level, "unprivileged") == 0);
    else if (strcmp(level, "no-proc") ==
             0) /* the kernel refuses a fresh /proc while part of this one is covered */
        must(mount("/dev/null", "/proc/keys", NULL, MS_BIND, NULL) == 0, "cover /proc/keys");
    else if (strcmp(level, "root") != 0 && strcmp(level, "user") != 0)
        errx(99, "no level is called %s", level);

    if (strcmp(level, "root") != 0) {
        must(setgroups(0, NULL) == 0 && setgid(ORDINARY_ID) == 0 && setuid(ORDINARY_ID) == 0, "setuid");
        const char *scratch = getenv("SCRATCH");
        if (scratch) {
            setenv("HOME", scratch, 1);
            unsetenv("XDG_STATE_HOME");
        }
    }
    execvp(argv[2], argv + 2);
    err(127, "%s", argv[2]);
}
