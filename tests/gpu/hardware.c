/* `make test-gpu`: gpu-job on a real GPU, bare and in each kind of box. The machine needs only a driver, bash
 * and coreutils, and no privilege. The tests fill the first GPU, so nothing else should be using it. */
#include "support/shell.h"

#include <jansson.h>

#define GIB 0x1p30

static json_t *report(const char *key)
{
    return json_object_get(json_loads(file_text("report.json"), 0, NULL), key);
}

/* Returns the start of a command line, or skips if this machine cannot make that kind of box. */
static const char *box(const char *command, const char *shm)
{
    const char *run = textf("%s --name gpu-test --report report.json", command);
    const struct outcome trial = sh("%s true", run);
    if (trial.status != 0)
        skip(trial.err);
    const char *mechanism = json_string_value(json_object_get(report("mechanisms"), "shm"));
    if (shm && strcmp(mechanism, shm) != 0)
        skip(textf("/dev/shm gets \"%s\" here", mechanism));
    return run;
}

/* The outer box only takes root's power to mount. */
#define BROKER "trainbox run -q --shm host --pid host --cap-drop ALL trainbox run -q --userns host --shm 2t"

#define IN_BOX(name, kind, command, shm)                                                                     \
    Test(hardware, name##_##kind)                                                                            \
    {                                                                                                        \
        name(box(command, shm));                                                                             \
    }

#define IN_EACH_BOX(name)                                                                                    \
    static void name(const char *run);                                                                       \
    IN_BOX(name, by_default, "trainbox run", NULL)                                                           \
    IN_BOX(name, with_shm, "trainbox run --shm 1g", "tmpfs")                                                 \
    IN_BOX(name, read_only, "trainbox run --read-only", NULL)                                                \
    IN_BOX(name, with_the_broker, BROKER, "broker")                                                          \
    static void name(const char *run)

/* Asserts on the report's words, and shows them, since few runs ever see real hardware. */
static void assert_says(const char *cause, const char *words)
{
    const char *text = sh("trainbox report report.json").out;
    remark(text);
    assert_text(json_string_value(report("cause")), cause);
    assert_contains(text, words);
}

static void await_figures(void)
{
    await_success("[[ $(trainbox dump gpu-test) == *'GPU '*GiB*' of '* ]]");
}

Test(hardware, the_jobs_work_bare)
{
    assert_prints(sh("gpu-job share"), "shared\n");
    assert_prints(sh("gpu-job use=0 take=1024 spin=1 say=done"), "done\n");
    assert_contains(sh("gpu-job use=0 take=101%%").err, "out of memory");
    assert_contains(sh("gpu-job use=0 fault").err, "illegal memory access");
}

Test(hardware, doctor_names_the_gpu_and_who_holds_it)
{
    struct child holder = start("exec gpu-job use=0 take=1024 say=ready wait");
    await_output(&holder, "ready");
    const struct outcome doctor = sh("trainbox doctor");
    remark(textf("%s%s", sh("nvidia-smi").out, doctor.out));
    assert_contains(doctor.out, sh("read -r name < <(nvidia-smi --query-gpu=name --format=csv,noheader); "
                                   "printf %%s \"$name\"")
                                    .out);
    if (strstr(sh("nvidia-smi --query-compute-apps=pid --format=csv").out, textf("\n%d\n", holder.pid)))
        assert_contains(doctor.out, textf("pid %d", holder.pid));
    assert_status(finish(&holder), 0);
}

Test(hardware, gpus_are_chosen)
{
    assert_prints(sh("trainbox run --gpus 1 gpu-job count"), "1\n");
    assert_prints(sh("trainbox run --gpus none gpu-job count"), "0\n");
    assert_prints(sh("trainbox run --gpus all gpu-job count"), sh("gpu-job count").out);
    assert_status(sh("trainbox run --gpus 60 gpu-job count"), 125);
}

IN_EACH_BOX(cuda_ipc_works)
{
    assert_prints(sh("%s gpu-job share", run), "shared\n");
}

IN_EACH_BOX(memory_is_measured)
{
    struct child job = start("%s gpu-job use=0 take=2048 say=ready wait", run);
    await_output(&job, "ready");
    await_success("[[ $(trainbox dump gpu-test) == *'GPU '*' '[23]?(.?)' GiB of '* ]]");
    const struct outcome ended = finish(&job);
    assert_status(ended, 0);
    assert_lacks(ended.err, "GPU");
    assert_says("ok", "GPU ");
    const double peak = json_number_value(json_object_get(json_array_get(report("gpus"), 0), "memory_peak"));
    cr_assert(peak >= 2 * GIB && peak < 4 * GIB, "%g", peak);
}

IN_EACH_BOX(a_leak_is_told)
{
    assert_status(sh("%s gpu-job use=0 leak=3%% 2>log", run), 1);
    assert_says("failed", "grew steadily");
}

IN_EACH_BOX(a_jump_is_told)
{
    struct child job = start("%s gpu-job use=0 take=30%% say=ready wait take=80%% 2>log", run);
    await_output(&job, "ready");
    await_figures();
    assert_status(finish(&job), 1);
    assert_says("failed", "jumped");
}

IN_EACH_BOX(a_neighbour_is_told)
{
    struct child neighbour = start("exec gpu-job use=0 take=70%% say=ready wait");
    await_output(&neighbour, "ready");
    assert_status(sh("%s gpu-job use=0 take=50%% 2>log", run), 1);
    assert_says("failed", "outside the job");
    assert_status(finish(&neighbour), 0);
}

IN_EACH_BOX(a_stall_in_a_sync_shows_the_gpu_spinning)
{
    assert_status(sh("%s --heartbeat never --stall 8s --on-stall kill gpu-job use=0 take=1024 spin=60", run),
                  124);
    assert_says("stalled", "100% busy");
}

IN_EACH_BOX(a_bad_access_is_no_fault_of_the_gpu)
{
    struct child job = start("%s gpu-job use=0 take=1024 say=ready wait fault 2>log", run);
    await_output(&job, "ready");
    await_figures();
    assert_status(finish(&job), 1);
    assert_says("failed", "GPU ");
}
