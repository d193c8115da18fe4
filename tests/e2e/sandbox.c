/* Who the job is and what it may do: --user, --cap-add, --cap-drop and --seccomp. */
#include "support/shell.h"

#define DENIED                                                                                               \
    "mount umount umount2 pivot_root fsopen fspick fsconfig fsmount open_tree move_mount mount_setattr "     \
    "setns swapon swapoff sethostname setdomainname init_module finit_module delete_module reboot "          \
    "kexec_load kexec_file_load settimeofday clock_settime clock_settime64 stime iopl ioperm acct "          \
    "open_by_handle_at TIOCSTI TIOCLINUX"
#define NEEDED                                                                                               \
    "get_mempolicy set_mempolicy mbind move_pages pidfd_open pidfd_getfd memfd_create process_vm_readv "     \
    "clone3 ptrace perf_event_open io_uring_setup mlock sched_setaffinity ioctl unshare"
#define FIELDS(names) "awk '/^(" names "):/ { printf \"%%s \", $2 }' /proc/self/status"
#define NO_CAPABILITY "0000000000000000 "

/* The tests compare with an unconfined root. */
static void need_whole_root(void)
{
    need_root();
    need("grep -q '^Seccomp:.0' /proc/self/status", "these tests already run under a seccomp filter");
}

static void assert_all_denied(const char *launcher, const char *abi)
{
    const struct outcome bare = sh("try-calls %s " DENIED, abi);
    cr_assert_geq(occurrences(bare.out, "\n"), 27);
    assert_lacks(bare.out, "EPERM");
    const struct outcome boxed = sh("%s try-calls %s " DENIED, launcher, abi);
    cr_assert_eq(occurrences(boxed.out, " EPERM\n"), occurrences(bare.out, "\n"), "%s%s", boxed.out,
                 boxed.err);
}

Test(sandbox, refuses_each_denied_call)
{
    need_whole_root();
    assert_all_denied("trainbox run --", "native");
    assert_all_denied("trainbox-static run -u 4242 --", "native");
    assert_all_denied("trainbox run --userns private --", "native");
    assert_all_denied("as-level user trainbox run --network none --", "native");
}

#ifdef __x86_64__
Test(sandbox, refuses_them_on_the_other_abis)
{
    need_whole_root();
    need("try-calls x86 getpid", "this kernel runs no 32-bit programs");
    assert_all_denied("trainbox run --", "x86");
    assert_all_denied("trainbox run --", "x32");
}
#endif

Test(sandbox, stops_a_mount_in_a_new_user_namespace)
{
    need_whole_root();
    const char *job = "unshare -Urm --propagation unchanged try-calls native mount";
    assert_text(sh("trainbox run -- %s", job).out, "mount EPERM\n");
    assert_text(sh("trainbox run --seccomp off -- %s", job).out, "mount EFAULT\n");
}

AT_EACH_LEVEL(sandbox, allows_each_call_that_training_needs)
{
    const struct outcome bare = sh("as-level %s try-calls native " NEEDED, level);
    cr_assert_eq(occurrences(bare.out, "\n"), 16);
    assert_text(sh("as-level %s trainbox run -- try-calls native " NEEDED, level).out, bare.out);
    assert_text(sh("as-level %s trainbox run --cap-drop ALL -- try-calls native " NEEDED, level).out,
                bare.out);
}

Test(sandbox, lifts_the_denials_of_an_added_capability)
{
    need_whole_root();
    assert_text(sh("trainbox run --cap-add SYS_ADMIN -- try-calls native mount reboot").out,
                "mount EFAULT\nreboot EPERM\n");
    assert_text(sh("trainbox run --cap-add ALL -- try-calls native " DENIED).out,
                sh("try-calls native " DENIED).out);
}

Test(sandbox, gives_root_the_default_capabilities)
{
    need_whole_root();
    assert_text(sh("trainbox run -- " FIELDS("Cap...|NoNewPrivs|Seccomp")).out,
                NO_CAPABILITY "00000040a88c65fb 00000040a88c65fb 00000040a88c65fb " NO_CAPABILITY "0 2 ");
    assert_text(sh("trainbox run --cap-drop ALL --cap-add chown -- " FIELDS("CapEff|CapBnd")).out,
                "0000000000000001 0000000000000001 ");
    assert_text(sh("trainbox run --seccomp off -- " FIELDS("CapEff|Seccomp")).out, "00000040a88c65fb 0 ");
}

Test(sandbox, leaves_init_little_to_borrow)
{
    need_whole_root();
    assert_text(sh("trainbox run -- awk '/^(CapPrm|NoNewPrivs|Seccomp):/ { print $2 }' /proc/1/status").out,
                "00000040a88c65fb\n1\n2\n");
    /* The job may start while init still holds the box's own /dev/shm, which it has just sent out. */
    assert_text(sh("trainbox run --read-only -m 1g --pids-limit 99 -- "
                   "find -L /proc/1/fd -maxdepth 1 -type d ! -samefile /dev/shm")
                    .out,
                "/proc/1/fd\n");
    assert_contains(sh("trainbox run --cap-drop ALL -- cat /proc/1/environ").err, "Permission denied");
}

Test(sandbox, never_gives_more_than_it_holds)
{
    need_whole_root();
    const char *without_chown = "setpriv --bounding-set -chown trainbox run";
    assert_text(sh("%s --userns private -- " FIELDS("CapEff"), without_chown).out, "00000040a88c65fa ");
    const struct outcome refused = sh("%s --cap-add CHOWN -- true", without_chown);
    assert_status(refused, 125);
    assert_contains(refused.err, "cap_chown");
    assert_status(sh("as-level user trainbox run --userns private --cap-add SYS_ADMIN -- true"), 125);
    assert_text(sh("as-level user trainbox run --userns private --cap-add ALL -- " FIELDS("CapEff")).out,
                NO_CAPABILITY);
}

Test(sandbox, drops_capabilities_without_setpcap)
{
    need_whole_root();
    assert_text(
        sh("setpriv --bounding-set -setpcap trainbox run --cap-drop CHOWN -- " FIELDS("CapEff|NoNewPrivs"))
            .out,
        "00000040a88c64fa 1 ");
}

Test(sandbox, works_in_stock_docker, HEAVY)
{
    need_docker_engine();
    write_file("job", textf("trainbox run --shm host \"$@\" -- " FIELDS("CapEff|NoNewPrivs") "; echo $?\n"));
    assert_text(sh("in-docker -- sh -c 'sh job; sh job --cap-drop ALL; sh job -u user --cap-add CHOWN; sh "
                   "job --read-only; sh job --network none'")
                    .out,
                "00000000a80425fb 0 0\n" NO_CAPABILITY "0 0\n0000000000000001 0 0\n125\n125\n");
    assert_text(sh("in-docker --cap-drop ALL -- sh -c 'sh job; sh job -u user'").out,
                NO_CAPABILITY "0 0\n125\n");
}

Test(sandbox, keeps_setuid_programs_working)
{
    need_whole_root();
    assert_status(sh("install -m 4755 /usr/bin/id setuid-id"), 0);
    need("as-level user ./setuid-id -u | grep -qx 0", "the scratch folder is mounted nosuid");
    assert_text(sh("as-level user trainbox run --shm host -- ./setuid-id -u").out, "0\n");
    assert_text(sh("as-level user trainbox run --shm host -- " FIELDS("CapBnd|NoNewPrivs|Seccomp")).out,
                sh(FIELDS("CapBnd|NoNewPrivs|Seccomp")).out);
    assert_text(sh("trainbox run -u 4242 -- ./setuid-id -u").out, "0\n");
    assert_text(sh("as-level user trainbox run --shm host --cap-drop ALL -- ./setuid-id -u").out, "4242\n");
}

Test(sandbox, changes_user)
{
    need_root();
    write_file("passwd", "trainer:x:7001:100::/home/trainer:/bin/sh\n");
    write_file("group", "video:x:44:trainer\n");
    write_file("job", "echo $(id -ru) $(id -u) $(id -G) $HOME\n");
    assert_text(sh("as-level root sh -c 'mount --bind passwd /etc/passwd; mount --bind group /etc/group;"
                   "for u in trainer 7001:video 7002; do trainbox-static run -u $u sh job; done'")
                    .out,
                "7001 7001 100 44 /home/trainer\n7001 7001 44 /home/trainer\n7002 7002 7002 /\n");
    assert_text(
        sh("LOGNAME=root trainbox run -u 7002 -- python3 -c 'import getpass; print(getpass.getuser())'").out,
        "7002\n");
    assert_text(sh("trainbox run -u 7002 -- " FIELDS("CapPrm|CapAmb")).out, NO_CAPABILITY NO_CAPABILITY);
    assert_text(sh("trainbox run -u 7002 --cap-add IPC_LOCK -- " FIELDS("CapEff")).out, "0000000000004000 ");
}

Test(sandbox, refuses_a_user_it_cannot_become)
{
    need_root();
    assert_contains(sh("trainbox run -u no-such-user -- true").err, "has no user \"no-such-user\"");
    const struct outcome refused = sh("as-level user trainbox run -u 0 -- true");
    assert_status(refused, 125);
    assert_contains(refused.err, "run as root");
    assert_text(sh("as-level user trainbox run -u 4242 -- id -u").out, "4242\n");
}

AT_EACH_LEVEL(sandbox, loads_debians_container_profile, HEAVY)
{
    need("test -e /usr/share/containers/seccomp.json", "golang-github-containers-common is not installed");
    const char *job = "sh -c 'python3 -c \"import threading; threading.Thread(target=print).start()\"; "
                      "try-calls native move_pages'";
    const struct outcome outcome =
        sh("as-level %s trainbox run --seccomp /usr/share/containers/seccomp.json -- %s", level, job);
    assert_status(outcome, 0);
    assert_text(outcome.out, "\nmove_pages EPERM\n");
    assert_lacks(sh("as-level %s %s", level, job).out, "EPERM");
}

Test(sandbox, needs_no_call_of_its_own_in_a_profile)
{
    need_whole_root();
    write_file("p.json", "\xEF\xBB\xBF{\"defaultAction\": \"SCMP_ACT_ALLOW\", \"syscalls\": [{\"action\": "
                         "\"SCMP_ACT_KILL\",\r\n"
                         "\"names\": [\"capset\", \"setgroups\", \"setresuid\", \"setresgid\"]}]}");
    assert_text(sh("trainbox run -u 4242 --seccomp p.json -- " FIELDS("Uid|CapPrm|NoNewPrivs|Seccomp")).out,
                "4242 " NO_CAPABILITY "0 2 ");
}

Test(sandbox, refuses_a_bad_profile_before_the_job_starts)
{
    write_file("p.json", "{\"defaultAction\": \"SCMP_ACT_ERRNO\"}");
    const struct outcome refused = sh("trainbox run --seccomp p.json -- echo started");
    assert_status(refused, 125);
    assert_contains(refused.err, "p.json: it denies execve");
    assert_text(refused.out, "");
}
