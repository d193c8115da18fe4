/* Each system call of trainbox's start-up and teardown fails in turn. */
#include "support/gpus.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* The job prints its isolation, which must never be less, then a line of dashes, then what a weaker mechanism
 * may change. It leaves a process behind, so that there is a teardown. */
static const char probe[] = "grep -E '^(Cap(Eff|Bnd)|Seccomp:|Uid)' /proc/$$/status\n"
                            "grep -c : /proc/net/dev\n"
                            "echo /proc/self/fd/*\n"
                            "test -w $STAGE/scratch && echo writable\n"
                            "ulimit -n\n"
                            "echo $CUDA_VISIBLE_DEVICES\n"
                            "echo --\n"
                            "cat $PYTHONPATH/*.py 2>/dev/null | wc -c\n"
                            "df --output=size /dev/shm\n"
                            "grep -c trainbox- /proc/self/cgroup\n"
                            "sleep 600 &\n";

/* Whether trainbox said something that it does not say in a healthy run. The line on the process that it
 * killed does not count, because the pid makes it differ every time. */
static bool has_new_message(const char *err, const char *healthy_err)
{
    for (const char *rest = err; (rest = strstr(rest, "trainbox: ")); rest++) {
        const char *message = textf("%.*s\n", (int)strcspn(rest, "\n"), rest);
        if (!strstr(message, "killed") && !strstr(healthy_err, message))
            return true;
    }
    return false;
}

static void check_run(const struct outcome *run, const struct outcome *healthy, const char *fault)
{
    const char *expected = healthy->out;
    const char *context = textf("%s: status %d\n%s%s", fault, run->status, run->out, run->err);
    if (run->out[0] == '\0') {
        const bool refused = run->status == 125 || (run->status == 126 && strstr(fault, "execve"));
        cr_expect(refused && strstr(run->err, "trainbox: "), "no job and no clear refusal after %s", context);
        return;
    }
    const size_t isolation = (size_t)(strstr(expected, "--") - expected);
    cr_expect(run->status == 0, "the job's status was lost after %s", context);
    cr_expect(strncmp(run->out, expected, isolation) == 0, "less isolation after %s", context);
    cr_expect(strcmp(run->out, expected) == 0 || has_new_message(run->err, healthy->err),
              "a silent change after %s", context);
}

static void fail_each_call(const char *level, const char *flags, int error)
{
    need_root();
    need("test $(uname -m) = x86_64", "the rig that fails calls is for x86-64");
    write_file("probe", probe);
    const char *command =
        "as-level %s fail-call %d %d %d trainbox-static run --stop-timeout 0 --ulimit nofile=999 %s "
        "sh probe; status=$?; %s; exit $status";
    /* A group whose removal was the call that failed is swept by the next run. */
    const char *leftovers = "ls -d /sys/fs/cgroup/{,*/}{,$(grep :memory: /proc/self/cgroup | cut -d: -f3)/}"
                            "trainbox-$(cat traced-pid)-* >left 2>/dev/null";
    const struct outcome healthy = sh(command, level, 0, -1, error, flags, "rm traced-pid");
    assert_status(healthy, 0);
    unsigned faults = 0;
    for (int process = 0, call = 1; call > 0; process++) {
        for (call = 0;; call++, faults++) {
            unlink("failed-call");
            const struct outcome run = sh(command, level, process, call, error, flags, leftovers);
            const char *name = file_text("failed-call");
            if (name[0] == '\0')
                break;
            const char *fault = textf("%s (call %d of process %d)", name, call, process);
            check_run(&run, &healthy, fault);
            cr_assert(survivors()[0] == '\0', "left after %s: %s", fault, survivors());
            cr_expect(file_text("left")[0] == '\0' || strstr("rmdir unlinkat", name), "left after %s: %s",
                      fault, file_text("left"));
        }
    }
    cr_assert_gt(faults, 50);
    const struct outcome history = sh("as-level %s trainbox ps -a", level);
    assert_contains(history.out, " ok ");
    assert_text(history.err, "");
    cr_log_info("%s: %u calls failed in turn", level, faults);
}

static int chosen_error(void)
{
    const char *number = getenv("FAULT_ERRNO");
    return number ? (int)strtol(number, NULL, 10) : EPERM;
}

Test(faults, as_root, HEAVY)
{
    fail_each_call("root", "--shm 1g -m 2g --pids-limit 99 --network none --read-only --cap-drop ALL",
                   chosen_error());
}

Test(faults, as_user, HEAVY)
{
    need_mock_gpus();
    fail_each_call("root with-gpus 2 as-level user",
                   "--shm 1g --network none --python-hook on --gpus device=1", chosen_error());
}

Test(faults, as_unprivileged, HEAVY)
{
    fail_each_call("unprivileged", "--shm 1g -m 2g", chosen_error());
}

struct fault {
    int process, call;
    const char *name; /* for a message */
};

/* Runs a command line with its next call failing, and returns false once each has failed. `fault` starts as
 * {0}. */
static bool run_with_next_fault(struct fault *fault, const char *command, struct outcome *run)
{
    need("test $(uname -m) = x86_64", "the rig that fails calls is for x86-64");
    for (;; *fault = (struct fault){.process = fault->process + 1}) {
        unlink("failed-call");
        *run = sh("fail-call %d %d %d %s", fault->process, fault->call, chosen_error(), command);
        const char *name = file_text("failed-call");
        fault->name = textf("%s (call %d of process %d)", name, fault->call, fault->process);
        if (fault->call++ == 0 || name[0] != '\0')
            return name[0] != '\0';
    }
}

Test(faults, exec_never_has_more_rights_than_the_job, .init = isolate, HEAVY)
{
    write_file("probe", "grep -E '^(Cap(Eff|Bnd)|Seccomp:|NoNewPrivs|Uid)' /proc/$$/status\n"
                        "readlink /proc/$$/ns/*; echo /proc/self/fd/*\n"
                        "echo --; ulimit -n; cat /proc/self/cgroup\n");
    assert_status(sh("trainbox run -d --name box --shm 1g -m 2g --network none --cap-drop ALL "
                     "--ulimit nofile=999 setpriv --no-new-privs sh -c 'echo ready; exec sleep 600'"),
                  0);
    await_success("trainbox logs box | grep ready");
    const char *command = "trainbox-static exec box sh probe";
    const struct outcome healthy = sh("%s", command);
    assert_contains(healthy.out, "NoNewPrivs:\t1");
    struct outcome run;
    for (struct fault fault = {0}; run_with_next_fault(&fault, command, &run);)
        check_run(&run, &healthy, fault.name);
    assert_prints(sh("trainbox ps --json | jq '.[].processes'; trainbox stop box"), "1\n");
    await_no_survivors();
}

Test(faults, detach_starts_the_job_or_says_why_not, .init = isolate, HEAVY)
{
    struct outcome run;
    for (struct fault fault = {0};
         run_with_next_fault(&fault, "trainbox-static run -d --shm host touch ran", &run);) {
        const bool ran = unlink("ran") == 0;
        cr_expect(run.status == 0 ? ran && run.out[0] : strstr(run.err, "trainbox: ") != NULL,
                  "%s: status %d, the job ran: %d\n%s", fault.name, run.status, ran, run.err);
        cr_assert(survivors()[0] == '\0', "left after %s: %s", fault.name, survivors());
    }
    assert_text(sh("trainbox ps -a").err, "");
}

Test(faults, top_and_report_answer_or_say_why_not, .init = isolate, HEAVY)
{
    assert_status(sh("trainbox run -d --name box sleep 600"), 0);
    static const char *const commands[] = {"trainbox-static top box --for 1ms --folded stacks",
                                           "trainbox-static report box", "trainbox-static ps -a"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        struct outcome run;
        for (struct fault fault = {0}; run_with_next_fault(&fault, commands[i], &run);)
            cr_expect(run.status == 0 ? run.out[0] != '\0'
                                      : run.status == 125 && strstr(run.err, "trainbox: "),
                      "%s, %s: status %d\n%s", commands[i], fault.name, run.status, run.err);
    }
    assert_prints(sh("trainbox ps --json | jq '.[].processes'; trainbox stop box"), "1\n");
}

/* What Linux 5.4, or a container's old seccomp profile, does not have. */
AT_EACH_LEVEL(faults, newer_calls_are_refused)
{
    static const char *const errors[] = {"ENOSYS", "EPERM"};
    write_file("probe", probe);
    const char *flags = strcmp(level, "unprivileged") == 0 ? "" : "--read-only -v $PWD:$PWD";
    const char *command = "as-level %s %s trainbox run --stop-timeout 0 --shm 1g -m 2g %s -- sh probe";
    const char *expected = sh(command, level, "", flags).out;
    for (size_t i = 0; i < 2; i++) {
        const char *strace =
            textf("strace -f -o /dev/null -e inject=pidfd_open,pidfd_send_signal,close_range,"
                  "mount_setattr,openat2,faccessat2,epoll_pwait2%s:error=%s",
                  i == 0 ? ",clone3" : "", errors[i]);
        const struct outcome run = sh(command, level, strace, flags);
        assert_status(run, 0);
        if (i == 0) /* the job's own `test -w` takes EPERM for an answer */
            assert_text(run.out, expected);
        assert_text(survivors(), "");
    }
}

Test(faults, the_jobs_view_of_cgroups_is_never_weakened_in_silence)
{
    need_root();
    need("trainbox run --strict --memory 100m true", "needs cgroups");
    const struct outcome blind =
        sh("strace -f -o /dev/null -P $(findmnt -nlt cgroup,cgroup2 -o TARGET | head -n 1) "
           "-e inject=statfs:error=EIO trainbox run --memory 100m true");
    assert_status(blind, 125);
    assert_contains(blind.err, "cannot look at /");
    write_file("deny.json",
               textf("{\"defaultAction\": \"SCMP_ACT_ALLOW\", \"syscalls\": [{\"names\": [\"unshare\"], "
                     "\"action\": \"SCMP_ACT_ERRNO\", \"args\": [{\"index\": 0, \"value\": %d, \"op\": "
                     "\"SCMP_CMP_EQ\"}]}]}",
                     CLONE_NEWCGROUP));
    const struct outcome refused =
        sh("trainbox run --cap-add ALL --seccomp deny.json trainbox run --memory 100m true");
    assert_status(refused, 0);
    assert_contains(refused.err, "cannot make a cgroup namespace");
}

Test(faults, covered_cgroup_mounts_are_named_as_the_reason)
{
    need_root();
    need("test -d /sys/fs/cgroup/memory", "needs cgroup v1");
    const char *command = "unshare -m sh -c '%s; trainbox run --verbose --memory 100m true'";
    assert_contains(sh(command, "mount -t tmpfs cover /sys/fs/cgroup").err,
                    "another mount probably covers it");
    assert_contains(
        sh(command, "mkdir -p top/v2; mount -t cgroup2 none top/v2; mount -t tmpfs cover top").err,
        "cannot reach one of the cgroup mounts");
}
