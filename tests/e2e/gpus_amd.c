/* AMD's GPUs, from fixtures of the driver's files. */
#include "support/gpus.h"

TestSuite(gpus_amd, .init = need_root);

Test(gpus_amd, doctor_lists_them)
{
    assert_contains(sh("with-amd-gpus trainbox doctor").out,
                    "sysfs\n    GPU 0: Instinct MI210, 10 GiB of 64 GiB in use, 87% busy\n"
                    "      8 GiB by pid 4999999 (not visible from here)\n");
    assert_prints(sh("with-amd-gpus trainbox doctor --json | jq -c '[.gpus.devices[] | .uuid, .name]'"),
                  "[\"GPU-abcdef0123456789\",\"Instinct MI210\",\"KFD-7712\",\"AMD GPU\"]\n");
    assert_contains(sh("with-amd-gpus as-level user trainbox doctor").out,
                    "may not open the GPUs' device files");
}

Test(gpus_amd, they_are_chosen_within_what_rocm_shows)
{
    const char *run = "unshare -n with-amd-gpus trainbox run";
    const char *show = "sh -c 'echo $HIP_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES'";
    assert_prints(sh("%s --gpus 1 %s", run, show), "1 1\n");
    assert_prints(sh("ROCR_VISIBLE_DEVICES=1 %s --gpus device=1 %s", run, show), "0 0\n");
    assert_prints(sh("HIP_VISIBLE_DEVICES=0 %s --gpus 1 %s", run, show), "0 0\n");
    assert_status(sh("ROCR_VISIBLE_DEVICES=1 %s --gpus 2 true", run), 125);
}

Test(gpus_amd, a_job_is_measured_and_new_ecc_errors_are_a_fault)
{
    write_file("job", "mkdir class/kfd/kfd/proc/$$; echo 2147483648 >class/kfd/kfd/proc/$$/vram_53091\n"
                      "exec 3</dev/kfd; read -r _; rm -r class/kfd/kfd/proc/$$\n"
                      "echo 'ue: 1' >class/drm/renderD129/device/ras/umc_err_count; exit 1\n");
    struct child job = start("exec with-amd-gpus trainbox run --pid host --name %s --report r.json sh job",
                             basename(scratch()));
    await_in_dump("root", "GPU 0: the job holds 2 GiB of 64 GiB; 87% busy");
    assert_contains(finish(&job).err, "GPU 0 (Instinct MI210) had 1 new uncorrected ECC error\n");
    assert_text(from_report("[.cause, .peak.gpu_memory, .gpus[].busy]"), "[\"gpu-fault\",2147483648,0.87]");
}
