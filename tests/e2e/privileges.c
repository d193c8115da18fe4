/* What a job may do bare it may do in a box, or trainbox says what it lost. */
#include "support/shell.h"

TestSuite(privileges, .init = need_root);

/* Root without SYS_ADMIN, on a network of its own whose low ports take a capability. */
#define POD "on-loopback as-level root setpriv --bounding-set "
#define RDMA_POD POD "-sys_admin "
#define STOCK_POD                                                                                            \
    POD "-all,+chown,+dac_override,+fowner,+kill,+setgid,+setuid,+setpcap,+setfcap,+net_bind_service "

Test(privileges, a_granted_capability_is_worth_more_than_a_tmpfs)
{
    const char *all_work = "lock works\nnice works\nport works\n";
    assert_prints(sh(RDMA_POD "use-privileges.py lock nice port"), all_work);
    const struct outcome boxed = sh(RDMA_POD "trainbox run use-privileges.py lock nice port");
    assert_prints(boxed, all_work);
    assert_contains(boxed.err, "would lose IPC_LOCK, SYS_NICE, PERFMON, so a broker serves");
    cr_assert_eq(occurrences(boxed.err, "\n"), 1);
    assert_contains(sh(RDMA_POD "trainbox run --shm 15g df -h /dev/shm").out, " 15G ");
    assert_contains(sh(RDMA_POD "trainbox doctor").out, "broker\n    why: a tmpfs takes a user namespace");

    const struct outcome asked =
        sh(RDMA_POD "trainbox run --userns private use-privileges.py lock nice port");
    assert_prints(asked, "lock is refused\nnice is refused\nport is refused\n");
    assert_text(asked.err, "");
}

Test(privileges, an_ordinary_users_capability_is_kept_too)
{
    const char *service =
        "as-level root setpriv --reuid 4242 --regid 4242 --clear-groups --inh-caps +ipc_lock "
        "--ambient-caps +ipc_lock";
    assert_prints(sh("%s use-privileges.py lock", service), "lock works\n");
    const struct outcome boxed = sh("%s trainbox run use-privileges.py lock", service);
    assert_prints(boxed, "lock works\n");
    assert_contains(boxed.err, "would lose IPC_LOCK, so a broker serves");
}

Test(privileges, a_loss_that_cannot_be_avoided_is_named)
{
    const struct outcome boxed = sh(RDMA_POD "trainbox run --tmpfs /mnt use-privileges.py lock");
    assert_prints(boxed, "lock is refused\n");
    assert_contains(boxed.err, "--tmpfs takes a user namespace here, in which the job loses ");
    assert_contains(boxed.err, "IPC_LOCK");
}

Test(privileges, a_stock_container_keeps_its_tmpfs_and_hears_the_cost)
{
    assert_prints(sh(STOCK_POD "use-privileges.py port"), "port works\n");
    const struct outcome boxed = sh(STOCK_POD "trainbox run --strict use-privileges.py port");
    assert_prints(boxed, "port is refused\n");
    assert_contains(boxed.err, "the job loses NET_BIND_SERVICE; avoid it with --userns host");
    assert_prints(sh(STOCK_POD "trainbox run --userns host use-privileges.py port"), "port works\n");
}

Test(privileges, a_user_namespace_that_costs_nothing_is_made_in_silence)
{
    static const char *const runs[] = {
        "as-level user trainbox run",
        RDMA_POD "trainbox run -u 4242",
        RDMA_POD "trainbox run --cap-drop ALL",
        STOCK_POD "trainbox run --network none",
        /* Root of a rootless container, whose IPC_LOCK has no effect to begin with. */
        "as-level user unshare -r setpriv --bounding-set -sys_admin trainbox run",
    };
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        assert_text(sh("%s --shm 1g true", runs[i]).err, "");
        assert_contains(sh("%s --shm 1g --verbose true", runs[i]).err, "userns: private");
    }
}

static struct outcome peek_between_ranks(const char *level, const char *launcher)
{
    return sh("mkdir -m 777 $$ && cd $$ && WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 as-level %s sh -c "
              "'for rank in 0 1; do RANK=$rank %s use-privileges.py peek & done; wait'",
              level, launcher);
}

AT_EACH_LEVEL(privileges, ranks_read_each_others_memory)
{
    assert_prints(peek_between_ranks(level, ""), "peek works\n");
    const struct outcome boxed = peek_between_ranks(level, "trainbox run --shm host");
    assert_prints(boxed, "peek works\n");
    assert_text(boxed.err, "");
}

Test(privileges, ranks_that_a_user_namespace_parts_are_told)
{
    const char *launcher = "trainbox run --shm host --tmpfs /mnt";
    const struct outcome user = peek_between_ranks("user", launcher);
    assert_prints(user, "peek is refused\n");
    assert_contains(user.err, "rank 0: --tmpfs puts each rank in a user namespace of its own");
    const struct outcome root = peek_between_ranks("root", launcher);
    assert_prints(root, "peek works\n");
    assert_text(root.err, "");
}

AT_EACH_LEVEL(privileges, a_job_under_fakeroot_reaches_its_daemon)
{
    need("command -v fakeroot", "needs fakeroot");
    const char *job = "sh -c 'touch $$ && chown 7:8 $$ && stat -c %u:%g $$'";
    assert_prints(sh("as-level %s fakeroot %s", level, job), "7:8\n");
    /* fakeroot fools the dynamic binary about its own user, but not the static one. */
    assert_prints(sh("as-level %s fakeroot trainbox run --shm 1g %s", level, job), "7:8\n");
    assert_prints(sh("as-level %s fakeroot trainbox-static run --shm 1g %s", level, job), "7:8\n");
}

Test(privileges, a_private_ipc_namespace_is_refused_under_fakeroot)
{
    need("command -v fakeroot", "needs fakeroot");
    const struct outcome refused = sh("fakeroot trainbox run --ipc private true");
    assert_status(refused, 125);
    assert_contains(refused.err, "fakeroot's daemon");
}
