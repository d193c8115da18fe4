/* Which kind of "out of GPU memory" it was, on the mock driver. */
#include "support/gpus.h"

TestSuite(gpu_memory, .init = need_mock_gpus, HEAVY);

static struct child start_neighbour(void)
{
    struct child neighbour = start("exec with-gpus 2 gpu-job use=0 take=11988 say=ready wait");
    await_output(&neighbour, "ready");
    return neighbour;
}

AT_EACH_LEVEL(gpu_memory, a_neighbour_is_named_even_if_the_job_dies_at_once)
{
    struct child neighbour = start_neighbour();
    const struct outcome bare = sh("with-gpus 2 gpu-job use=0 take=50%%");
    assert_contains(bare.err, "CUDA out of memory");
    const struct outcome boxed = sh("%s gpu-job use=0 take=50%%", gpu_box(level));
    assert_status(boxed, 1);
    assert_contains(boxed.err, "12 GiB of GPU 0's 16 GiB was held outside the job");
    assert_contains(boxed.err, textf("12 GiB by pid %d (root: gpu-job use=0", neighbour.pid));
    assert_contains(boxed.err, "GPU 1 is free: --gpus device=1");
    assert_text(from_report("[.cause, .error.kind]"), "[\"failed\",\"gpu-out-of-memory\"]");
    assert_status(sh("%s --gpus device=1 gpu-job use=0 take=50%%", gpu_box(level)), 0);
    assert_status(finish(&neighbour), 0);
}

Test(gpu_memory, a_neighbour_outside_a_container_is_told_without_a_name)
{
    struct child neighbour = start_neighbour();
    const char *told = sh("unshare -pf --mount-proc %s gpu-job use=0 take=50%%", gpu_box("root")).err;
    assert_contains(told, "12 GiB of GPU 0's 16 GiB was held outside the job");
    assert_contains(told, "run outside any container");
    assert_status(finish(&neighbour), 0);
}

Test(gpu_memory, only_a_neighbour_is_worth_a_restart)
{
    const char *run = textf("%s --restart 3 --restart-on transient gpu-job use=0", gpu_box("root"));
    assert_contains(sh("%s take=200%%", run).err, "asks: GPU memory ran out, and no neighbour was seen");
    assert_text(from_report(".attempts | length"), "1");
    struct child neighbour = start_neighbour();
    assert_status(sh("%s take=50%%", run), 1);
    assert_text(from_report(".attempts | length"), "4"); /* other errors stop at their third time */
    assert_status(finish(&neighbour), 0);
}

Test(gpu_memory, a_leak_grew_steadily)
{
    const struct outcome boxed = sh("%s gpu-job use=1 leak=4%%", gpu_box("root"));
    assert_contains(boxed.err, "  GPU 1  ");
    assert_contains(boxed.err, "it grew steadily");
    assert_lacks(boxed.err, "outside the job");
}

Test(gpu_memory, a_jump_is_no_leak_and_ranks_on_one_gpu_are_mentioned)
{
    struct child job = start("exec %s sh -c 'RANK=1 gpu-job use=0 take=3796 spin=600 & "
                             "RANK=0 gpu-job use=0 take=3796 wait take=60%%'",
                             gpu_box("root"));
    await_in_dump("root", "GPU 0: the job holds 8 GiB");
    const char *told = finish(&job).err;
    assert_contains(told, "last seen with 8 GiB of 16 GiB; then its need jumped, and 9.6 GiB did not fit");
    assert_contains(told, "GPU 0 held memory of ranks 0-1, though the job has 2 GPUs");
    assert_lacks(told, "outside the job");
}
