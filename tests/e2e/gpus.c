/* Measuring a job's GPUs, and their faults, with the real nvidia-smi over a mock driver. */
#include "support/gpus.h"

#include <signal.h>
#include <unistd.h>

TestSuite(gpus, .init = need_mock_gpus, HEAVY);

/* A context of the mock driver takes 300 MiB. */
#define HOLDS_2_GIB "gpu-job use=1 take=1748 say=ready wait"
#define SEEN "GPU 1: the job holds 2 GiB of 16 GiB"

static struct child start_and_see(const char *level, const char *flags, const char *steps)
{
    struct child job = start("exec %s %s " HOLDS_2_GIB " %s", gpu_box(level), flags, steps);
    await_output(&job, "ready");
    await_in_dump(level, SEEN);
    return job;
}

AT_EACH_LEVEL(gpus, each_rank_is_measured_and_a_neighbour_is_not)
{
    struct child neighbour = start("exec with-gpus 2 gpu-job use=0 take=5000 say=ready wait");
    await_output(&neighbour, "ready");
    struct child job = start("exec %s sh -c 'RANK=1 gpu-job use=1 take=1748 spin=600 & "
                             "RANK=0 gpu-job use=0 take=724 wait; kill $!'",
                             gpu_box(level));
    await_in_dump(level, "GPU 0: the job holds 1 GiB of 16 GiB (rank 0: 1 GiB); 0% busy");
    await_in_dump(level, "GPU 1: the job holds 2 GiB of 16 GiB (rank 1: 2 GiB); 100% busy");
    assert_prints(
        sh("%s --json | jq -c '[.gpus | sort_by(.index)[] | [.memory, .card_memory, .processes[].rank]]'",
           gpu_dump(level)),
        "[[1073741824,6631194624,0],[2147483648,2147483648,1]]\n");
    await_success("as-level %s trainbox ps --json | jq -e '.[] | select(.name == \"%s\") | "
                  ".gpu_memory == 3221225472 and .gpu_busy == 0.5'",
                  level, basename(scratch()));
    assert_contains(sh("as-level %s trainbox ps | grep %s", level, basename(scratch())).out, " 3 GiB ");
    assert_prints(sh("as-level %s trainbox top %s --for 1ms --json | "
                     "jq -c '[.processes[] | select(.gpu_memory) | [.rank, .gpu_memory]] | sort'",
                     level, basename(scratch())),
                  "[[0,1073741824],[1,2147483648]]\n");
    const struct outcome ended = finish(&job);
    assert_status(ended, 0);
    assert_lacks(ended.err, "GPU");

    assert_text(
        from_report(
            "[.peak.gpu_memory, ([.timeline[].gpu_memory] | max), ([.timeline[].gpu_busy] | max >= 0.5)]"),
        "[3221225472,3221225472,true]");
    assert_text(
        from_report(".gpus[0] | del(.timeline)"),
        "{\"index\":0,\"uuid\":\"GPU-a0000000-0000-0000-0000-000000000000\",\"name\":\"NVIDIA Mock 16GB\","
        "\"memory_total\":17179869184,\"memory_peak\":1073741824,\"card_peak\":6631194624,\"busy\":0,"
        "\"ranks\":[0]}");
    assert_contains(sh("trainbox report r.json").out, "NVIDIA Mock 16GB; rank 1; peak 2 GiB of 16 GiB");
    const char *page = sh("trainbox report r.json --html /dev/stdout").out;
    assert_contains(page, "<b>GPU 1 memory</b> <span>peak 2 GiB, limit 16 GiB");
    assert_contains(page, "<b>GPU memory, all together</b> <span>peak 3 GiB</span>");
    assert_contains(page, "<b>GPU 1 busy</b> <span>peak 100%");
    assert_status(finish(&neighbour), 0);
}

Test(gpus, nvidia_smi_starts_only_once_the_job_opens_a_gpu)
{
    struct child job = start("exec %s gpu-job line use=1 take=1748 wait", gpu_box("root"));
    await_success("trainbox ps --json | jq -e '.[] | select(.name == \"%s\") | .age >= 2'",
                  basename(scratch()));
    cr_assert_eq(nvidia_smi_starts(), 0);
    cr_assert_eq(write(job.input, "\n", 1), 1);
    await_in_dump("root", SEEN);
    assert_status(finish(&job), 0);

    const size_t starts = nvidia_smi_starts();
    assert_status(sh("%s sh -c 'sleep 0.3; exit 1'", gpu_box("root")), 1);
    cr_assert_eq(nvidia_smi_starts(), starts);
    assert_text(from_report("[.gpus, .peak.gpu_memory, .timeline[0].gpu_busy]"), "[[],null,null]");
}

Test(gpus, under_mig_the_use_is_unknown_and_not_zero)
{
    inject("mig.1", "1");
    struct child job = start_and_see("root", "", "");
    assert_lacks(sh("%s", gpu_dump("root")).out, "busy");
    assert_status(finish(&job), 0);
    assert_text(from_report("[.gpus[0].memory_peak, .gpus[0].busy, ([.timeline[].gpu_busy] | unique)]"),
                "[2147483648,null,[null]]");
}

Test(gpus, with_the_hosts_pids_the_whole_card_is_shown_as_such)
{
    inject("host-pids", "5000000");
    struct child job = start("exec %s " HOLDS_2_GIB, gpu_box("root"));
    await_in_dump("root", "memory is unknown; the whole card has 2 GiB of 16 GiB in use");
    assert_text(finish(&job).err, "");
    assert_text(from_report("[.peak.gpu_memory, (.gpus[] | .index, .memory_peak, .card_peak)]"),
                "[null,1,null,2147483648]");
    assert_contains(sh("trainbox report r.json").out, "the whole card's peak 2 GiB of 16 GiB");
    assert_contains(sh("trainbox report r.json --html /dev/stdout").out, "GPU 1 memory, whole card");
}

static void check_fault(const char *level, const char *file, const char *value, const char *words)
{
    struct child job = start_and_see(level, "", "exit=1");
    assert_status(sh("printf %%s '%s' >>gpus/%s", value, file), 0);
    const struct outcome ended = finish(&job);
    assert_status(ended, 1);
    assert_text(from_report(".cause"), words ? "gpu-fault" : "failed");
    if (words) {
        assert_contains(ended.err, textf("GPU 1 (NVIDIA Mock 16GB) %s", words));
        assert_contains(ended.err, "not your code");
    } else {
        assert_lacks(ended.err, "GPU");
    }
    assert_status(sh("rm gpus/%s", file), 0);
}

#define XID(bus, number) "4,812,9300211,-;NVRM: Xid (PCI:0000:" bus ":00): " number ", pid=1, name=python\n"

AT_EACH_LEVEL(gpus, a_fault_of_the_jobs_gpu_is_the_cause)
{
    check_fault(level, "error.1", "15", "is lost");
    check_fault(level, "handle.1", "999", "is lost");
    check_fault(level, "error.1", "16", "needs a reset");
    check_fault(level, "ecc.1", "2", "had 2 new uncorrected ECC errors");
    check_fault(level, "kmsg", XID("3c", "74"), "logged Xid 74 (an NVLink error)");
}

Test(gpus, a_fault_of_another_gpu_or_from_before_is_not)
{
    check_fault("root", "error.0", "15", NULL);
    check_fault("root", "handle.0", "15", NULL);
    check_fault("root", "ecc.0", "2", NULL);
    check_fault("root", "kmsg", XID("3b", "79"), NULL);
    check_fault("root", "error.1", "3", NULL); /* every cell is [N/A] */
    inject("ecc.1", "7");
    inject("kmsg", XID("3c", "79"));
    check_fault("root", "kmsg", XID("3c", "63"), NULL);
}

Test(gpus, a_bad_access_is_evidence_and_no_fault)
{
    struct child job = start_and_see("root", "", "fault");
    assert_status(sh("printf '" XID("3c", "31") "' >>gpus/kmsg"), 0);
    assert_contains(finish(&job).err,
                    "GPU 1 logged Xid 31 (a GPU page fault), which is usually the job's own");
    assert_text(from_report(".cause"), "failed");
}

Test(gpus, a_fault_is_told_at_once_and_ends_no_job)
{
    struct child job = start_and_see("root", "", "");
    inject("ecc.1", "1");
    await_error(&job, "had 1 new uncorrected ECC error; the job is left running");
    assert_status(finish(&job), 0);
    assert_text(from_report(".cause"), "ok");
    assert_contains(from_report(".evidence"), "GPU fault after");
}

static const char *run_throttled(const char *reasons)
{
    inject("throttle.1", reasons);
    struct child job = start_and_see("root", "", "");
    await_success("[ $(wc -l <gpus/starts) -ge %zu ]", nvidia_smi_starts() + 12);
    return finish(&job).err;
}

Test(gpus, heat_is_told_at_the_end_and_the_power_cap_is_not)
{
    assert_contains(run_throttled("0x40"),
                    "GPU 1 was slowed by heat or by its hardware for 100% of the time");
    assert_text(run_throttled("0x4"), "");
}

#define STALLS "--heartbeat beat --stall 2s --on-stall kill"

Test(gpus, a_stall_says_whether_the_gpus_idle_or_spin)
{
    const struct outcome stalled =
        sh("%s " STALLS " gpu-job use=0 take=724 use=1 take=1748 spin=600", gpu_box("root"));
    assert_status(stalled, 124);
    assert_contains(stalled.err, "GPU 0: the job holds 1 GiB of 16 GiB; 0% busy, so it sits idle");
    assert_contains(stalled.err, SEEN "; 100% busy, as when it spins");
    assert_contains(from_report(".evidence"), "as when it spins");
}

AT_EACH_LEVEL(gpus, a_wedged_driver_is_a_finding_and_holds_nothing_up)
{
    inject("wedged", "1");
    assert_status(sh("with-gpus 2 timeout 0.3 nvidia-smi; status=$?; : >gpus/starts; exit $status"), 124);
    struct child job = start("exec %s --heartbeat beat --stall 7s " HOLDS_2_GIB, gpu_box(level));
    await_error(&job, "the GPU driver has not answered for");
    kill(job.pid, SIGTERM);
    await_no_survivors();
    assert_status(finish(&job), 128 + SIGTERM);
    cr_assert_eq(nvidia_smi_starts(), 1);
}

Test(gpus, a_driver_that_is_overdue_gets_no_last_question)
{
    inject("wedged", "1");
    struct child job = start("exec %s gpu-job use=0 line spin=1 exit=3", gpu_box("root"));
    await_success("test -s gpus/starts");
    assert_status(finish(&job), 3);
    cr_assert_eq(nvidia_smi_starts(), 1);
}

Test(gpus, a_driver_that_wedges_as_the_job_ends_is_given_up)
{
    struct child job = start_and_see("root", "", "exit=3");
    inject("wedged", "1");
    assert_status(finish(&job), 3);
    await_no_survivors();
}

AT_EACH_LEVEL(gpus, a_mismatched_driver_is_told_and_not_asked_again_and_again)
{
    inject("init", "18");
    struct child job = start("exec %s " HOLDS_2_GIB " exit=1", gpu_box(level));
    await_in_dump(level, "of different versions");
    assert_contains(finish(&job).err, "of different versions");
    cr_assert_eq(nvidia_smi_starts(), 2);
    assert_text(from_report("[.cause, .gpus, .peak.gpu_memory]"), "[\"failed\",[],null]");
}

/* A command line that runs the rest with this script in place of the system's nvidia-smi. */
static const char *with_nvidia_smi(const char *script)
{
    write_file("impostor", textf("#!/bin/sh\necho >>/dev/gpus/starts\n%s\n", script));
    return "chmod 755 impostor; exec with-gpus 2 sh -c 'mount --bind impostor /usr/bin/nvidia-smi; exec "
           "\"$@\"' -";
}

Test(gpus, an_nvidia_smi_that_is_garbled_is_given_up)
{
    static const char *const scripts[] = {"head -c 3000 /dev/urandom", "exec yes", "kill -SEGV $$"};
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        write_file("gpus/starts", "");
        struct child job =
            start("%s trainbox run --name %s " HOLDS_2_GIB, with_nvidia_smi(scripts[i]), basename(scratch()));
        await_in_dump("root", "  GPUs: ");
        const struct outcome ended = finish(&job);
        assert_status(ended, 0);
        assert_text(ended.err, "");
        cr_assert_leq(nvidia_smi_starts(), 2, "%s", scripts[i]);
    }
}

Test(gpus, a_job_runs_quietly_without_nvidia_smi)
{
    struct child job =
        start("exec with-gpus 2 sh -c 'mount --bind /dev/null /usr/bin/nvidia-smi; exec \"$@\"' - "
              "trainbox run --name %s " HOLDS_2_GIB " exit=1",
              basename(scratch()));
    await_in_dump("root", "there is no working nvidia-smi");
    assert_text(finish(&job).err, "");
}

Test(gpus, three_failures_end_the_asking_for_later_attempts_too)
{
    inject("init", "999");
    assert_status(sh("%s --restart 3 gpu-job use=0 spin=1 exit=1", gpu_box("root")), 1);
    cr_assert_eq(nvidia_smi_starts(), 6, "each survey is two questions");
}

Test(gpus, root_runs_only_the_systems_nvidia_smi)
{
    write_file("nvidia-smi", "#!/bin/sh\ntouch \"$SCRATCH/ran\"\n");
    write_file("libnvidia-ml.so.1", "not a library");
    struct child job = start("chmod 755 nvidia-smi; PATH=$PWD:$PATH LD_LIBRARY_PATH=$PWD exec %s "
                             "-e PATH=$PWD:/usr/bin -v $PWD/nvidia-smi:/usr/bin/nvidia-smi " HOLDS_2_GIB,
                             gpu_box("root"));
    await_in_dump("root", SEEN);
    assert_status(finish(&job), 0);
    assert_status(sh("test -e ran"), 1);
}

/* Ends the job, whose memory stays taken. The supervisor is stopped meanwhile, so that it does not see the
 * job and its remains at the same time. */
static void end_leaving_memory(struct child *job)
{
    await_in_dump("root", SEEN);
    assert_status(sh("kill -STOP %d; echo 2048 >gpus/stuck.1", job->pid), 0);
    close(job->input);
    job->input = -1;
    await_success("! with-gpus 2 nvidia-smi --query-compute-apps=pid --format=csv | grep '^[0-9]'");
    kill(job->pid, SIGCONT);
}

Test(gpus, a_restart_waits_for_the_memory_to_come_back)
{
    struct child job =
        start("exec %s --restart 1 sh -c '[ $TRAINBOX_ATTEMPT = 1 ] || exec cat gpus/stuck.1; " HOLDS_2_GIB
              "; exit 1'",
              gpu_box("root"));
    end_leaving_memory(&job);
    await_error(&job, "2 GiB on GPU 1 has not come back since the job ended");
    await_error(&job, "waiting up to 30s for the last attempt's GPU memory");
    inject("stuck.1", "0\n");
    assert_prints(finish(&job), "ready\n0\n");
}

Test(gpus, memory_that_outlasts_a_stop_is_told)
{
    write_file("job", "trap '' TERM; exec " HOLDS_2_GIB);
    struct child job = start("exec %s --stop-timeout 1m sh job", gpu_box("root"));
    await_output(&job, "ready");
    kill(job.pid, SIGTERM);
    end_leaving_memory(&job);
    assert_contains(finish(&job).err, "2 GiB on GPU 1 has not come back since the job ended");
    assert_text(from_report(".cause"), "stopped");
}

Test(gpus, memory_that_was_taken_before_is_not_the_jobs_remains)
{
    inject("stuck.1", "4096");
    struct child job = start_and_see("root", "", "");
    assert_text(finish(&job).err, "");
}

AT_EACH_LEVEL(gpus, doctor_lists_the_gpus_and_their_holders)
{
    struct child holder = start("exec with-gpus 2 " HOLDS_2_GIB " $'\\e[2J'");
    await_output(&holder, "ready");
    const char *doctor = textf("with-gpus 2 as-level %s trainbox-static doctor", level);
    const char *text = sh("%s", doctor).out;
    assert_contains(text, "driver: 535.261.03\n    GPU 0: NVIDIA Mock 16GB, 0 B of 16 GiB in use, 0% busy\n");
    assert_contains(text, textf("2 GiB by pid %d (root: " HOLDS_2_GIB " \\x1b[2J)\n", holder.pid));
    assert_lacks(text, "frees the memory");
    assert_prints(
        sh("%s --json | jq -c '.gpus | [.mechanism, (.devices[1].holders[] | .pid, .memory)]'", doctor),
        textf("[\"nvidia-smi\",%d,2147483648]\n", holder.pid));
    kill(holder.pid, SIGSTOP);
    await_success("%s | grep 'it is suspended'", doctor);
    kill(holder.pid, SIGKILL);
    finish(&holder);
}

Test(gpus, doctor_finds_who_keeps_the_memory_of_a_killed_job)
{
    /* In a PID namespace, so that the GPUs of other tests are out of sight. */
    write_file(
        "story",
        "mkfifo said; gpu-job use=0 fork say=ready spin=600 >said & { read -r worker; read -r; } <said\n"
        "trainbox doctor >before; kill -9 $!; wait\n"
        "echo 2048 >gpus/stuck.0; trainbox doctor >after; echo $worker\n");
    const struct outcome story = sh("with-gpus 1 unshare -pf --mount-proc bash story");
    assert_lacks(file_text("before"), "keep a GPU open");
    assert_contains(file_text("after"), "2 GiB by no listed process");
    assert_contains(file_text("after"), textf("fix: if their job is over: kill -9 %s", story.out));
}

Test(gpus, doctor_tells_the_drivers_state)
{
    static const char *const cases[][3] = {{"init", "9", "kernel driver is not loaded"},
                                           {"init", "18", "of different versions"},
                                           {"init", "4", "may not open"},
                                           {"init", "12", "no working nvidia-smi"},
                                           {"init", "999", "cannot be read: Failed to initialize NVML"},
                                           {"handle.1", "15", "GPU 1: lost"},
                                           {"error.1", "16", "GPU 1: needs a reset"},
                                           {"wedged", "1", "does not answer"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        inject(cases[i][0], cases[i][1]);
        const struct outcome doctor = sh("with-gpus 2 trainbox doctor");
        assert_status(doctor, 0);
        assert_contains(doctor.out, cases[i][2]);
        inject(cases[i][0], "0");
    }
}
