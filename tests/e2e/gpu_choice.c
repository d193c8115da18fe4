/* --gpus, on the mock driver. */
#include "support/gpus.h"

TestSuite(gpu_choice, .init = need_mock_gpus, HEAVY);

/* In a network namespace of its own, a box does not meet the claims of other tests. */
#define HOST "unshare -n with-gpus 4"
#define SHOW "sh -c 'echo \"${CUDA_VISIBLE_DEVICES-unset} ${CUDA_DEVICE_ORDER-unset}\"'"

static struct outcome choose(const char *variables, const char *value)
{
    return sh("%s " HOST " trainbox run --gpus '%s' " SHOW, variables, value);
}

static void assert_refused(struct outcome outcome, const char *words)
{
    assert_status(outcome, 125);
    assert_text(outcome.out, "");
    assert_contains(outcome.err, words);
}

Test(gpu_choice, dockers_spellings_work)
{
    assert_prints(choose("", "all"), "unset unset\n");
    assert_prints(choose("", "none"), " unset\n");
    assert_prints(choose("", "2"), "0,1 PCI_BUS_ID\n");
    assert_prints(choose("", "device=2"), "2 PCI_BUS_ID\n");
    assert_prints(choose("", "\"device=3,1\""), "3,1 PCI_BUS_ID\n");
    assert_prints(choose("", "0,1"), "0,1 PCI_BUS_ID\n");
    assert_prints(choose("", "device=GPU-a3000000"), "3 PCI_BUS_ID\n");
    assert_prints(choose("", "device=MIG-1f"), "MIG-1f PCI_BUS_ID\n");
    assert_prints(sh(HOST " trainbox run --gpus 3 gpu-job count"), "3\n");
}

Test(gpu_choice, what_cannot_be_had_is_refused_before_the_job)
{
    assert_refused(choose("", "0"), "write --gpus none for no GPU, or --gpus device=0");
    assert_refused(choose("", "5"), "5 GPUs are too many; the job can have only GPUs 0-3");
    assert_refused(choose("", "device=4"), "device 4 is not available");
    assert_refused(choose("", "1,GPU-a1"), "named twice");
    inject("init", "9");
    assert_refused(choose("", "1"), "kernel driver is not loaded");
    assert_refused(
        sh(HOST " sh -c 'umount /dev/nvidiactl; rm /dev/nvidiactl; trainbox run --gpus all echo ran'"),
        "kernel driver is not loaded");
    assert_prints(choose("", "none"), " unset\n");
}

Test(gpu_choice, it_only_narrows_what_was_given)
{
    const char *given = "CUDA_VISIBLE_DEVICES=3,GPU-a1000000";
    assert_prints(choose(given, "all"), "3,GPU-a1000000 unset\n");
    assert_prints(choose(given, "1"), "3 unset\n");
    assert_prints(choose(given, "device=1"), "GPU-a1000000 unset\n");
    assert_refused(choose(given, "3"), "only GPUs 1, 3, which is what CUDA_VISIBLE_DEVICES leaves");
    assert_refused(choose(given, "device=0"), "device 0 is not available");
    assert_refused(choose(given, "device=MIG-1f"), "is not available");
    assert_refused(choose("CUDA_VISIBLE_DEVICES=", "1"), "the job can have none");
    assert_prints(choose("CUDA_VISIBLE_DEVICES=MIG-1f,MIG-2f", "1"), "MIG-1f unset\n");
    assert_prints(sh(HOST " trainbox run -e CUDA_VISIBLE_DEVICES=2,3 --gpus 1 " SHOW), "2 unset\n");
}

Test(gpu_choice, a_count_takes_the_least_used_and_no_faulty_gpu)
{
    inject("stuck.0", "9000");
    inject("stuck.1", "1000");
    inject("stuck.2", "5000");
    assert_prints(choose("", "2"), "3,1 PCI_BUS_ID\n");
    inject("error.3", "15");
    assert_prints(choose("", "1"), "GPU-a1000000-0000-0000-0000-000000000000 PCI_BUS_ID\n");
    assert_refused(choose("", "device=3"), "a GPU is faulty");
}

AT_EACH_LEVEL(gpu_choice, a_sweep_spreads_over_the_gpus)
{
    /* No job ends before all have started, and none allocates anything. */
    write_file("sweep", "for _ in $(seq $1); do\n"
                        "    trainbox-static run --gpus 1 sh -c 'echo $CUDA_VISIBLE_DEVICES >>got$0\n"
                        "        until [ $(wc -l <got$0) = $0 ]; do sleep 0.02; done' $1 &\n"
                        "done; wait; sort got$1 | tr -d '\\n'\n");
    const struct outcome four = sh(HOST " as-level %s sh sweep 4", level);
    assert_prints(four, "0123");
    assert_lacks(four.err, "shares");
    const struct outcome eight = sh(HOST " as-level %s sh sweep 8", level);
    assert_prints(eight, "00112233");
    cr_assert_eq(occurrences(eight.err, "so this job shares"), 4);
}
