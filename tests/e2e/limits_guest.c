/* What needs a kernel of its own: cgroup v2, swap, sysctls and systemd. A boot is slow, so each test checks
 * several things. */
#include "support/shell.h"

#include <unistd.h>

TestSuite(limits_guest, .init = need_guest, HEAVY);

/* On a loaded machine, emulation takes longer than sh() waits. */
static struct outcome in_guest(const char *arguments)
{
    struct child child = start("trap 'touch ended' EXIT; guest %s", arguments);
    for (int tenths = 0; tenths < 2 * PATIENCE_SECONDS * 10 && access("ended", F_OK) != 0; tenths++)
        usleep(100000);
    return finish(&child);
}

Test(limits_guest, the_limits_suite_passes_on_v2)
{
    /* With CI set, a skip in there fails. */
    const struct outcome suite = in_guest("--swap env CI=1 e2e-tests --jobs 1 --filter 'limits/*'");
    assert_status(suite, 0);
    assert_contains(suite.err, "Failing: 0");
    assert_lacks(suite.err, "Tested: 0");
}

/* The line that starts with "NAME: ", without that. */
static const char *result_of(struct outcome outcome, const char *name)
{
    const char *line = strstr(textf("\n%s", outcome.out), textf("\n%s: ", name));
    cr_assert(line, "no case \"%s\" in:\n%s\n%s", name, outcome.out, outcome.err);
    line += strlen(name) + strlen("\n: ");
    return textf("%.*s", (int)strcspn(line, "\n"), line);
}

Test(limits_guest, swap_what_only_v2_has_and_a_sysctl)
{
    write_file("cases",
               "run='trainbox run --strict'\n"
               "$run --memory 32m -- strain memory 64; echo \"no swap: $?\"\n"
               "echo swap: $($run --memory 32m --swap 128m -- strain memory 64)\n"
               "$run --memory 32m --swap 8m -- strain memory 64; echo \"little swap: $?\"\n"
               "echo repeated: $(in-cgroup --memory 100M --quota 70000 $run --pids-limit 9 -- "
               "cat /sys/fs/cgroup/{memory,cpu}.max)\n"
               "echo shared: $(in-cgroup sh -c \"$run --verbose --memory 32m -- true; echo \\$?\" 2>&1)\n"
               "echo 0 >/proc/sys/user/max_user_namespaces\n"
               "echo doctor: $(setpriv --reuid 4242 --regid 4242 --clear-groups trainbox doctor)\n");
    const struct outcome outcome = in_guest("--swap bash cases");
    assert_text(result_of(outcome, "no swap"), "137");
    assert_text(result_of(outcome, "swap"), "done");
    assert_text(result_of(outcome, "little swap"), "137");
    assert_text(result_of(outcome, "repeated"), "104857600 70000 100000");
    assert_contains(result_of(outcome, "shared"), "while other processes are in it");
    assert_lacks(result_of(outcome, "shared"), "left behind");
    assert_contains(result_of(outcome, "doctor"), "sysctl user.max_user_namespaces=");
}

Test(limits_guest, a_hybrid_host_with_memory_on_v1_and_pids_on_v2)
{
    write_file("cases", "top=/sys/fs/cgroup; umount $top; mount -t tmpfs top $top\n"
                        "cd $top; mkdir memory both unified\n"
                        "mount -t cgroup -o memory none memory\n"
                        "mount -t cgroup -o cpu,cpuset none both\n"
                        "mount -t cgroup2 none unified\n"
                        "cd /; run='trainbox run --strict --memory 32m --pids-limit 9 --cpus 1.5'\n"
                        "echo limits: $($run -- cat $top/{memory/memory.limit_in_bytes,unified/pids.max,"
                        "both/cpu.cfs_quota_us})\n"
                        "$run -- strain memory 64; echo \"no swap: $?\"\n"
                        "echo swap: $($run --swap 128m -- strain memory 64)\n"
                        "echo left: $(find /sys/fs/cgroup -name 'trainbox*' | wc -l)\n");
    const struct outcome outcome = in_guest("--swap bash cases");
    assert_text(result_of(outcome, "limits"), "33554432 9 150000");
    assert_text(result_of(outcome, "no swap"), "137");
    assert_text(result_of(outcome, "swap"), "done");
    assert_text(result_of(outcome, "left"), "0");
}

Test(limits_guest, systemd_gives_sessions_a_scope_and_keeps_services_in_place)
{
    static const char *const expected[][2] = {
        {"service", "status 0 0::/system.slice/plain.service"},
        {"service, strict", "give that unit Delegate=yes"},
        {"delegated service", "status 137 67108864"},
        {"slurm", "ask Slurm for the limit"},
        {"root", "status 137 67108864"},
        {"same process", "status 0 kept 0::/../trainbox.supervisor"},
        {"limited session", "would leave the limit in /sys/fs/cgroup/user.slice/user-0.slice/session-"},
        {"user who does not linger", "loginctl enable-linger"},
        {"user", "status 137 67108864"},
        {"user, with namespaces", "status 137 67108864"},
        {"user, restarted", "status 1 67108864 67108864"},
        {"user, cpuset", "add it to Delegate="},
        {"terminal", "status 137 67108864"},
        {"limited terminal", ".scope/pids.max"},
        {"after logout", "status 0 alive"},
        {"detached in a terminal", "when you log out everywhere"},
        {"detached in a session", "(KillUserProcesses)"},
        {"detached, after logout", " kept "},
    };
    const struct outcome outcome = in_guest("--systemd systemd-cases");
    for (size_t i = 0; i < sizeof expected / sizeof expected[0]; i++)
        assert_contains(result_of(outcome, expected[i][0]), expected[i][1]);
    assert_text(result_of(outcome, "detached"), "status 0 quiet ");
    assert_text(result_of(outcome, "detached in a scope"), "status 0 kept ");
    assert_lacks(result_of(outcome, "detached, after logout"), "doomed");
}
