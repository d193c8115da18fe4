/* Usage: with-seccomp KIND COMMAND...
 * Becomes COMMAND where seccomp offers less than on a current kernel.
 *
 *   taken          another program holds the one listener
 *   no-listener    there are no listeners, as in gVisor
 *   no-injection   a listener cannot hand out descriptors, as before Linux 5.9
 *   interruptible  a signal can interrupt a call that the listener has received, as before Linux 5.19 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { WAIT_KILLABLE_RECV = 1 << 5 };

static int refuse_flag(scmp_filter_ctx filter, scmp_datum_t flag)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(seccomp), 1,
                            SCMP_A1(SCMP_CMP_MASKED_EQ, flag, flag));
}

static int refuse_request(scmp_filter_ctx filter, scmp_datum_t request)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(ioctl), 1,
                            SCMP_A1(SCMP_CMP_EQ, request));
}

static int add_rules(scmp_filter_ctx filter, const char *kind)
{
    if (strcmp(kind, "taken") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(acct), 0);
    if (strcmp(kind, "no-listener") == 0)
        return refuse_flag(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    if (strcmp(kind, "no-injection") == 0)
        return refuse_request(filter, SECCOMP_IOCTL_NOTIF_ADDFD);
    if (strcmp(kind, "interruptible") == 0)
        return refuse_flag(filter, WAIT_KILLABLE_RECV) | refuse_request(filter, SECCOMP_IOW(4, __u64));
    return -1;
}

int main(int argc, char **argv)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (argc < 3 || add_rules(filter, argv[1]) != 0 || seccomp_load(filter) != 0)
        errx(99, "usage: with-seccomp KIND COMMAND...");
    if (strcmp(argv[1], "taken") == 0 && fcntl(seccomp_notify_fd(filter), F_SETFD, 0) < 0)
        err(99, "cannot keep the listener");
    execvp(argv[2], argv + 2);
    err(127, "%s", argv[2]);
}
