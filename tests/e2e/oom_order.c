/* Under a limit around trainbox, the kernel kills the job and not trainbox. */
#include "support/cases.h"

TestSuite(oom_order, .init = need_root);

#define IN_100M "in-cgroup --memory 100M --no-swap "
/* as-level's /dev/shm has room for 64 MB. */
#define IN_50M "in-cgroup --memory 50M --no-swap "
#define SHOW "cat /proc/self/oom_score_adj"

Test(oom_order, a_job_that_is_smaller_than_trainbox_gets_a_verdict)
{
    CHECK_CASES(
        {IN_100M AS_ROOT, "--shm 1g cp /dev/zero /dev/shm/x", "out-of-memory", 137, "100 MiB limit"},
        {IN_100M AS_USER, "--shm 1g cp /dev/zero /dev/shm/x", "out-of-memory", 137, "100 MiB limit"},
        {IN_50M UNPRIVILEGED, "--shm host cp /dev/zero /dev/shm/x", "out-of-memory", 137, "50 MiB limit"});
}

AT_EACH_LEVEL(oom_order, the_job_is_raised_by_what_outweighs_trainbox)
{
    const char *command = "choom -n %d -- in-cgroup --memory %s as-level %s %s " SHOW;
    assert_prints(sh(command, 500, "100M", level, ""), "500\n");
    assert_prints(sh(command, 500, "100M", level, "trainbox run"), "540\n");
    assert_prints(sh(command, 500, "1000M", level, "trainbox run"), "504\n");
    assert_prints(sh(command, 990, "100M", level, "trainbox run"), "1000\n");
}
