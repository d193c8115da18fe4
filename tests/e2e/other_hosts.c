/* Hosts whose kernel or mounts differ from plain Linux's: gVisor and Apptainer. */
#include "support/cases.h"

#define APPTAINER "in-apptainer --"
#define FAKEROOT "in-apptainer --fakeroot --"

static void need_gvisor(void)
{
    need_root();
    need("in-gvisor --check", "needs gVisor's runsc");
}

static void need_apptainer(void)
{
    need_root();
    need("in-apptainer --check", "needs Apptainer");
}

TestSuite(gvisor, .init = need_gvisor, HEAVY);
TestSuite(apptainer, .init = need_apptainer, HEAVY);

/* A script that runs under gVisor. Its stdout and stderr come back as one. */
static struct outcome in_gvisor(const char *script)
{
    write_file("script", script);
    return sh("set -o pipefail; in-gvisor bash script 2>&1 </dev/null | cat");
}

Test(gvisor, threads_and_mapped_files_are_not_charged)
{
    write_file("job.py", "import mmap, sys, threading, time\n"
                         "kept = b'x' * (int(sys.argv[1]) << 20)\n"
                         "for _ in range(20): threading.Thread(target=time.sleep, args=(2,)).start()\n"
                         "with open('data', 'rb') as file:\n"
                         "    data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)\n"
                         "data.find(b'?')\n");
    assert_status(sh("head -c 400M /dev/zero >data"), 0);
    assert_prints(in_gvisor("python3 job.py 100"), "");
    assert_prints(in_gvisor("trainbox run -q --memory 300m --pids-limit 40 python3 job.py 100"), "");
    const struct outcome twin = in_gvisor("trainbox run --memory 300m python3 job.py 500");
    assert_status(twin, 137);
    assert_contains(twin.out, "out of memory");
}

Test(gvisor, a_trainer_with_threads_is_stopped_once_and_stop_returns)
{
    write_file("job.py",
               "import os, select, signal, threading, time\n"
               "arrivals, wake_up = os.pipe2(os.O_NONBLOCK)\n"
               "signal.set_wakeup_fd(wake_up)\n"
               "signal.signal(signal.SIGTERM, lambda *_: None)\n"
               "for _ in range(8): threading.Thread(target=time.sleep, args=(99,), daemon=True).start()\n"
               "open('ready', 'w').close()\n"
               "select.select([arrivals], [], [])\n"
               "time.sleep(0.5)\n"
               "print(len(os.read(arrivals, 64)), 'signal')\n");
    assert_prints(in_gvisor("trainbox run --name box sh -c 'python3 job.py; true' 2>log &\n"
                            "until test -e ready; do sleep 0.05; done\n"
                            "trainbox ps --json | jq '.[0].processes'\n"
                            "trainbox stop box && trainbox ps --json\n"),
                  "2\n1 signal\n[]\n");
}

Test(gvisor, the_checkpoint_signal_reaches_the_trainer)
{
    assert_prints(in_gvisor("trainbox run --checkpoint-signal USR1 sh -c 'saver.py; true' &\n"
                            "until test -e ready; do sleep 0.05; done\n"
                            "kill -USR1 $!\n"
                            "until test -e saves; do sleep 0.05; done\n"
                            "touch finish; wait $! && cat saves\n"),
                  "rank none\n");
}

Test(gvisor, a_download_is_no_stall_and_a_deadlock_is_one)
{
    assert_prints(
        in_gvisor("mishaps.py serve-slowly 6 trainbox run --stall 2s --on-stall kill mishaps.py download"),
        "done\n");
    const struct outcome twin = in_gvisor("trainbox run --stall 2s --on-stall kill mishaps.py hang 0");
    assert_status(twin, 124);
    assert_contains(twin.out, "stalled after");
}

Test(gvisor, a_mount_that_cannot_be_made_is_explained)
{
    const struct outcome end = in_gvisor("trainbox run --read-only true");
    assert_status(end, 125);
    assert_contains(end.out, "this kernel cannot copy mounts");
}

Test(apptainer, a_job_gets_its_shared_memory_also_under_fakeroot)
{
    const char *job = "sh -c 'head -c 100M /dev/zero >/dev/shm/a && chown 0 /dev/shm/a && echo fits'";
    assert_contains(sh(FAKEROOT " %s", job).err, "No space left");
    assert_prints(sh(FAKEROOT " trainbox run --shm 1g %s", job), "fits\n");
    assert_prints(
        sh(APPTAINER " trainbox run --shm 1g sh -c 'df --output=size -BG /dev/shm | tail -1 | xargs'"),
        "1G\n");
}

Test(apptainer, volumes_and_a_read_only_root_work)
{
    assert_status(sh("mkdir -m 777 data view && echo sample >data/a"), 0);
    assert_prints(sh(APPTAINER " trainbox run -v $PWD/data:$PWD/view cat view/a"), "sample\n");
    assert_status(sh(APPTAINER " touch data/b"), 0);
    assert_contains(sh(APPTAINER " trainbox run --read-only touch data/c").err, "Read-only file system");
}

Test(apptainer, a_leak_and_a_hang_are_explained)
{
    CHECK_CASES({APPTAINER, "--memory 60m mishaps.py leak 50", "out-of-memory", 137, "out of memory"},
                {FAKEROOT, "--stall 2s --on-stall kill mishaps.py hang 0", "stalled", 124, "in work"},
                {FAKEROOT, "--stall 2s --on-stall kill mishaps.py compute 3", "ok", 0, NULL});
}
