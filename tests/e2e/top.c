/* Where a job's time goes: in `trainbox top`, and in the report. */
#include "support/cases.h"

#include <unistd.h>

#define CURRENT "$TEST_TOOLS/trainers/bin/"
#define SLOW "$STAGE/bin/slow.py "

static void need_torch(void)
{
    need("python3 -c 'import torch'", "needs PyTorch");
}

static void need_trainers(void)
{
    need_root();
    need("test -x " CURRENT "python", "needs PyTorch from `make deps-all`");
}

static const char *place(const char *mark)
{
    return marked_place("slow.py", mark);
}

/* Returns "KIND: EVIDENCE CHANGE" as `top` gives it, having checked that the report's kind is the same. */
static const char *finding_of(const char *where, const char *job)
{
    assert_status(sh("%s while-training 'trainbox top $BOX --for 4 --json >top.json' %s", where, job), 0);
    assert_text(report_field("report.json", ".bottleneck.kind"),
                report_field("top.json", ".bottleneck.kind"));
    return report_field("top.json", ".bottleneck // {} | [.kind, .evidence, .change] | join(\": \")");
}

AT_EACH_LEVEL(top, a_trainer_that_loads_its_own_data_is_told_of_workers, .init = need_torch)
{
    const char *finding = finding_of(textf("as-level %s", level), "-- slow.py loop wait=30");
    assert_contains(finding, "no-workers: ");
    assert_contains(finding, place("read"));
    assert_contains(finding, "num_workers=");
    /* The job's own clock gives the share of waiting. The margin is six standard errors. */
    assert_prints(sh("jq --argjson own $(tail -n 1 job.out | cut -d' ' -f2) '.time_split | "
                     "(.data - $own | fabs) < 0.13 and (add - 1 | fabs) < 1e-9' report.json"),
                  "true\n");
    assert_lacks(file_text("job.err"), "num_workers");
}

Test(top, a_balanced_job_gets_no_advice, .init = need_torch)
{
    assert_text(finding_of("", "-- slow.py loop workers=2 wait=20 step=200"), ": : ");
    assert_text(report_field("report.json", ".time_split.compute > 0.8"), "true");
    assert_contains(sh("trainbox report report.json").out, place("read"));
    cr_assert_eq(count_messages(file_text("job.err")), 0, "%s", file_text("job.err"));
}

Test(top, workers_that_wait, .init = need_torch)
{
    const char *finding = finding_of("", "-- slow.py loop workers=2 wait=200");
    assert_contains(finding, "workers-blocked: ");
    assert_contains(finding, place("read"));
    assert_contains(finding, "stage the data");
}

Test(top, busy_workers_with_and_without_a_free_cpu, .init = need_torch, HEAVY)
{
    need("test $(nproc) -ge 2", "needs two CPUs");
    assert_contains(finding_of("", "-- slow.py loop workers=1 cpu=200"), "too-few-workers: ");
    const char *finding =
        finding_of("taskset -c $(python3 -c 'import os; print(min(os.sched_getaffinity(0)))')",
                   "-- slow.py loop workers=1 cpu=200");
    assert_contains(finding, "slow-loading: ");
    assert_contains(finding, textf("Make %s", place("decode")));
}

Test(top, workers_that_start_again_and_those_that_persist, .init = need_torch, HEAVY)
{
    assert_contains(finding_of("", "-- slow.py loop workers=2 length=4 start=500 step=50"),
                    "persistent_workers=True");
    assert_lacks(finding_of("", "-- slow.py loop workers=2 length=4 start=500 step=50 persistent=1"),
                 "persistent_workers");
}

Test(top, huge_pages_are_advised_only_where_they_would_be_new, .init = need_torch, HEAVY)
{
    need_root();
    need("test $(df --output=avail /dev/shm | tail -n 1) -gt 2000000 && "
         "grep -q '\\[never\\]' /sys/kernel/mm/transparent_hugepage/shmem_enabled",
         "needs a roomy /dev/shm without huge pages");
    assert_contains(finding_of("", "-- slow.py images workers=1 batch=128 step=0"), "Add --shm ");
    assert_status(sh("while-training 'trainbox top $BOX --for 4' --shm 2g -- slow.py images workers=1 "
                     "batch=128 step=0 >top"),
                  0);
    assert_lacks(file_text("top"), "--shm");
}

Test(top, more_threads_than_the_quota_allows, .init = need_trainers, HEAVY)
{
    need("test $(nproc) -ge 2", "needs two CPUs");
    assert_contains(finding_of("", "--cpus 1 -- " CURRENT "python " SLOW "matrices"), "Add --threads auto");
    assert_text(finding_of("", "--cpus 1 --threads auto -- " CURRENT "python " SLOW "matrices"), ": : ");
}

Test(top, saving, .init = need_torch)
{
    const char *finding = finding_of("", "-- slow.py loop save_every=1");
    assert_contains(finding, "saving: ");
    assert_contains(finding, place("save"));
}

Test(top, swapping, .init = need_guest, HEAVY)
{
    /* The emulated machine is slow, so this waits for enough samples. */
    write_file("cases",
               "while-training 'until trainbox top $BOX --for 15 --json >small.json &&"
               " jq -e .bottleneck small.json; do :; done' --memory 48m --swap 200m -- slow.py memory\n");
    assert_status(sh("guest --swap bash cases"), 0);
    assert_text(report_field("small.json", ".bottleneck.kind"), "swapping");
    assert_contains(report_field("small.json", ".bottleneck.change"), "Raise --memory");
}

/* First only __getitem__ is slow, and then only rank 1. */
static void check_both_plants(const char *where, const char *job)
{
    const struct outcome outcome =
        sh("%s while-training 'touch no-delay; trainbox top $BOX --for 3 >data; mv no-delay no-wait;"
           " trainbox top $BOX --for 4 >late' -- %s workers=1 wait=200 late=1 delay=200",
           where, job);
    assert_status(outcome, 0);
    assert_contains(file_text("data"), textf("%s in __getitem__", place("read")));
    assert_contains(file_text("data"), "num_workers=");
    const char *late = sh("tr '\\n' ' ' <late").out;
    assert_contains(late, textf("waiting for rank 1, which is late at %s", place("late")));
}

#define TORCHRUN CURRENT "torchrun --nproc-per-node 2 --master-addr 127.0.0.1 "

#define AS_A_USER_AND_IN_DOCKER(name, job)                                                                   \
    Test(top, name##_as_a_user, .init = need_trainers, HEAVY)                                                \
    {                                                                                                        \
        check_both_plants("on-loopback " AS_USER, job);                                                      \
    }                                                                                                        \
    Test(top, name##_in_docker, .init = need_trainers, HEAVY)                                                \
    {                                                                                                        \
        need_docker_engine();                                                                                \
        check_both_plants("in-docker -h localhost -e GLOO_SOCKET_IFNAME=lo --", job);                        \
    }

AS_A_USER_AND_IN_DOCKER(torchrun, TORCHRUN SLOW "loop")
AS_A_USER_AND_IN_DOCKER(lightning, CURRENT "python " SLOW "lightning devices=2")
AS_A_USER_AND_IN_DOCKER(hugging_face, TORCHRUN SLOW "huggingface")

Test(top, start_up_is_left_out_and_a_short_run_has_no_split, .init = need_torch)
{
    write_file("late.py", "import time, torch\n"
                          "time.sleep(3)\n"
                          "class Model(torch.nn.Module):\n"
                          "    def forward(self): time.sleep(4)\n"
                          "Model()()\n");
    assert_status(sh("trainbox run --report long.json python3 late.py"), 0);
    assert_text(report_field("long.json", ".time_split.compute > 0.95"), "true");
    assert_status(sh("trainbox run --report short.json python3 -c pass"), 0);
    assert_text(report_field("short.json", "[has(\"time_split\"), .time_split, .bottleneck] | tojson"),
                "[true,null,null]");
}

Test(top, a_last_attempt_that_dies_at_once_does_not_wipe_the_split)
{
    write_file("job.py", "import os, time\n"
                         "if not os.path.exists('done'): print('training', flush=True)\n"
                         "while not os.path.exists('done'): time.sleep(0.01)\n"
                         "exit(1)\n");
    assert_status(sh("while-training 'trainbox top $BOX --for 3' --restart 1 -- python3 job.py"), 0);
    assert_text(report_field("report.json", "[(.attempts | length), .hot_lines.trainers[0].line] | tojson"),
                "[2,3]");
}

Test(top, a_suspended_trainer_is_not_sampled)
{
    write_file("job.py", "import os, signal\n"
                         "print('training', flush=True)\n"
                         "os.kill(os.getpid(), signal.SIGSTOP)\n");
    write_file("look", "view() { trainbox top $BOX --for 500ms --json | jq -e \"$1\"; }\n"
                       "pid=$(view .processes[0].outer_pid)\n"
                       "until grep -q 'State:.T' /proc/$pid/status; do sleep 0.01; done\n"
                       "view .samples >samples; kill -CONT $pid\n");
    assert_status(sh("while-training '. ./look' -- python3 job.py"), 0);
    assert_text(file_text("samples"), "0\n");
}

/* A job without PyTorch, whose function and file have the worst of names. */
static void write_awkward_job(void)
{
    write_file("job.py", "import os\n"
                         "source = 'def f():\\n while not os.path.exists(\"done\"): pass'\n"
                         "exec(compile(source, '/x/<b>;\\033[31m\\u202e\\udcff\\n.py', 'exec'))\n"
                         "print('training', flush=True)\n"
                         "f()\n");
}

Test(top, folded_stacks_and_the_jobs_text_stays_text)
{
    write_awkward_job();
    assert_status(sh("while-training 'trainbox top $BOX --for 3 --folded=stacks >top' -- python3 job.py"), 0);
    assert_status(sh("trainbox report report.json >text && trainbox report report.json --html page"), 0);
    assert_contains(file_text("stacks"), ";<module> (job.py:5);f (<b>:\\x1b[31m");
    assert_status(sh("grep -vE '^trainer [0-9]+(;[^;]+)+ [0-9]+$' stacks"), 1);
    assert_status(sh("LC_ALL=C grep -P '[^\\x20-\\x7e]' stacks top text"), 1);
    assert_contains(file_text("text"), "<b>;\\x1b[31m");
    assert_contains(file_text("page"), "&#60;b&#62;;\\x1b[31m");
    assert_lacks(file_text("page"), "<b>;");
}

Test(top, a_terminal_gets_one_screen_that_fits_until_q)
{
    write_file("job.py", "import multiprocessing, os, time\n"
                         "pool = multiprocessing.get_context('fork').Pool(63)\n"
                         "print('training', flush=True)\n"
                         "while not os.path.exists('done'): time.sleep(0.1)\n");
    write_file("look", "screen() { tmux -S socket capture-pane -p >screen; grep -q \"$1\" screen; }\n"
                       "tmux -S socket -f /dev/null new -d -x 80 -y 24 "
                       "'stty -g >before; trainbox top $BOX; stty -g >after; echo back; read x'\n"
                       "trap 'tmux -S socket kill-server' EXIT\n"
                       "until screen ^trainers; do sleep 0.1; done; cp screen small\n"
                       "tmux -S socket resize-window -x 200 -y 80\n"
                       "until screen . && [ $(grep -c idle screen) = 63 ]; do sleep 0.1; done\n"
                       "tmux -S socket send-keys q\n"
                       "until screen back; do sleep 0.1; done\n");
    assert_status(sh("while-training '. ./look' -- python3 job.py"), 0);
    assert_contains(sh("head -n 1 small").out, ": 64 processes");
    assert_contains(file_text("small"), " more; ");
    assert_contains(file_text("small"), "job.py:4 in <module>");
    assert_text(file_text("after"), file_text("before"));
}

Test(top, a_job_that_is_no_python_and_one_that_ends)
{
    struct child box = start("exec trainbox run -q --name top-%d -- sh -c 'echo ready; read x'", getpid());
    await_output(&box, "ready");
    const struct outcome once = sh("trainbox top top-%d --for 300ms", getpid());
    assert_contains(once.out, "No trainer runs a Python");
    struct child top = start("exec trainbox top top-%d --for 1h --json --folded stacks", getpid());
    await_success("ls -l /proc/%d/fd | grep signalfd", top.pid); /* it has its first view */
    finish(&box);
    const struct outcome end = finish(&top);
    assert_status(end, 0);
    assert_contains(end.out, "\"time_split\": null");
    assert_contains(end.err, "job has ended");
}

Test(top, bad_arguments)
{
    static const char *const cases[][2] = {{"", "takes the name of one box"},
                                           {"nothing-here", "no box of yours is named"},
                                           {"x --for soon", "--for"},
                                           {"x --for 0", "try --for 10s"},
                                           {"x --folded", "needs the name of a file"},
                                           {"x --fast", "unknown flag '--fast'"}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct outcome outcome = sh("trainbox top %s", cases[i][0]);
        assert_status(outcome, 125);
        assert_contains(outcome.err, cases[i][1]);
    }
}
