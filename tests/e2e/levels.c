/* Each level of privilege gets the best mechanism that it allows, and doctor says which. */
#include "support/shell.h"

TestSuite(levels, .init = need_root);

static const char *mechanisms(const char *level)
{
    return sh("as-level %s trainbox doctor --json | jq -j '.shm.mechanism, \"/\", .reaping.mechanism'", level)
        .out;
}

Test(levels, doctor_names_the_mechanisms)
{
    assert_contains(sh("as-level root sh -c 'mount -o remount,size=2g /dev/shm; "
                       "setpriv --reuid 4242 trainbox doctor'")
                        .out,
                    "fix: pass --pid private");
    assert_text(mechanisms("root"), "tmpfs/pid namespace");
    assert_text(mechanisms("user"), "tmpfs/pid namespace");
    assert_text(mechanisms("no-proc"), "tmpfs/subreaper");
    assert_text(mechanisms("no-mount"), "broker/subreaper");
    assert_text(mechanisms("unprivileged"), "broker/subreaper");
}

Test(levels, doctor_ignores_the_settings_of_jobs)
{
    const struct outcome doctor = sh("TRAINBOX_MEMROY=1g TRAINBOX_SHM=15 trainbox doctor");
    assert_status(doctor, 0);
    assert_text(doctor.err, "");
}

Test(levels, doctor_gives_a_reason_and_a_fix_for_what_is_weaker)
{
    const struct outcome json = sh("as-level unprivileged trainbox doctor --json | "
                                   "jq -r 'to_entries[] | select(.value.why and .value.fix).key' | grep -v "
                                   "-e thp -e memlock -e gpus | xargs");
    assert_text(json.out, "shm memory pids cpus cpuset reaping network\n");
    assert_contains(sh("as-level no-mount trainbox doctor").out, "why: cannot mount in a new namespace");
    assert_contains(sh("as-level no-proc trainbox doctor").out, "why: cannot mount a fresh /proc");
    assert_text(survivors(), "");
}

Test(levels, the_half_allowed_cases_get_their_size)
{
    assert_contains(sh("as-level no-proc trainbox run --shm 15g df -h /dev/shm").out, " 15G ");
    assert_contains(sh("as-level no-mount trainbox run --shm 15g df -h /dev/shm").out, " 15G ");
}

Test(levels, a_user_keeps_the_uid_and_gains_no_capability)
{
    const struct outcome run =
        sh("as-level user trainbox run --shm 1g sh -c 'id -u; id -g; grep CapEff /proc/$$/status'");
    assert_text(run.out, "4242\n4242\nCapEff:\t0000000000000000\n");
    assert_text(run.err, "");
}

Test(levels, a_user_namespace_is_made_only_when_a_request_needs_it)
{
    const char *outside = sh("readlink /proc/self/ns/user").out;
    assert_text(sh("as-level user trainbox run --shm host readlink /proc/self/ns/user").out, outside);
    assert_text(sh("as-level user trainbox run --shm 1g --userns host readlink /proc/self/ns/user").out,
                outside);
    cr_assert_str_neq(sh("as-level user trainbox run --shm 1g readlink /proc/self/ns/user").out, outside);
}

Test(levels, root_keeps_other_users_files_in_a_user_namespace)
{
    const struct outcome run = sh("echo secret >theirs; chown 4242 theirs; chmod 600 theirs; "
                                  "trainbox run --userns private sh -c 'stat -c %%u theirs; cat theirs'");
    assert_text(run.out, "4242\nsecret\n");
}

Test(levels, what_cannot_be_met_is_refused_before_the_job)
{
    static const char *const cases[][2] = {{"--cpus 1", "--cpuset-cpus"},
                                           {"--strict --shm 1g", "--strict"},
                                           {"--strict --shm host --memory 1g", "watchdog"},
                                           {"--pid private", "--pid private is not possible"},
                                           {"--network none", "--network none is not possible"},
                                           {"--read-only", "--read-only is not possible"},
                                           {"--cpuset-cpus 4000", "CPU 4000"}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct outcome run = sh("as-level unprivileged trainbox run %s echo ran", cases[i][0]);
        assert_status(run, 125);
        assert_contains(run.err, cases[i][1]);
        assert_text(run.out, "");
    }
}

Test(levels, a_cpuset_falls_back_to_affinity)
{
    const struct outcome run =
        sh("as-level unprivileged trainbox run --shm host --cpuset-cpus 0 grep Cpus_allowed_list "
           "/proc/self/status");
    assert_text(run.out, "Cpus_allowed_list:\t0\n");
    cr_assert_eq(occurrences(run.err, "\n"), 1);
}

AT_EACH_LEVEL(levels, runs_nest)
{
    const struct outcome run =
        sh("as-level %s trainbox run --shm 2g trainbox run --shm 1g --stop-timeout 0 sh -c "
           "'sleep 600 & df -h /dev/shm; exit 3'",
           level);
    assert_status(run, 3);
    cr_assert(strstr(run.out, " 1.0G ") || strstr(run.out, " 2.0G "), "%s", run.out);
    assert_text(survivors(), "");
}

Test(levels, a_proc_of_another_namespace_is_refused)
{
    const struct outcome run = sh("unshare -pf trainbox run true");
    assert_status(run, 125);
    assert_contains(run.err, "/proc belongs to another PID namespace");
}

Test(levels, another_user_with_volumes_gains_nothing_from_setuid_programs)
{
    const char *show = "trainbox run -u 4242 %s grep NoNewPrivs /proc/self/status";
    assert_text(sh(show, "").out, "NoNewPrivs:\t0\n");
    assert_text(sh(show, "-v $PWD:$PWD").out, "NoNewPrivs:\t1\n");
}
