#include "gpu/survey.h"

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>

enum { MOST_FAILURES = 3 };

#define NVIDIA_DEVICE "/dev/nvidiactl"
#define AMD_DEVICE "/dev/kfd"
/* After the usual places come those of Google's Kubernetes and of NixOS. */
#define SYSTEM_PATH "/usr/bin:/bin:/usr/local/bin:/usr/local/nvidia/bin:/run/current-system/sw/bin"
#define SYSTEM_LIBRARIES "/usr/local/nvidia/lib64"

bool gpu_devices_exist(void)
{
    return access(NVIDIA_DEVICE, F_OK) == 0 || access(AMD_DEVICE, F_OK) == 0;
}

struct question {
    bool is_amd;
    void (*amd_print)(int output);
    const char *nvidia_flag;
};

/* Root runs only the system's nvidia-smi, in an empty environment: its PATH may lead into a project's folder,
 * or come from an enclosing box. For other users PATH is searched after the system's folders. */
static void run_nvidia_smi(const char *flag)
{
    cleanup_free char *path = xasprintf(SYSTEM_PATH ":%s", getenv("PATH") ?: SYSTEM_PATH);
    const bool is_root = geteuid() == 0;
    if (is_root && (clearenv() != 0 || setenv("LD_LIBRARY_PATH", SYSTEM_LIBRARIES, 1) != 0))
        return;
    if (setenv("PATH", is_root ? SYSTEM_PATH : path, 1) == 0)
        execlp("nvidia-smi", "nvidia-smi", flag, "--format=csv,nounits", (char *)NULL);
    dprintf(STDOUT_FILENO, "cannot run nvidia-smi: %s\n", strerror(errno));
}

static void answer(const void *context, int output)
{
    const struct question *question = context;
    if (!child_redirect(output))
        return;
    if (question->is_amd)
        question->amd_print(STDOUT_FILENO);
    else
        run_nvidia_smi(question->nvidia_flag);
}

static bool ask(const struct question *question, int64_t deadline, int cancel, struct text *table,
                struct gpu_survey *survey)
{
    const enum child_result result = child_run_unless(cancel, answer, question, ms_until(deadline), table);
    if (result == CHILD_NOT_STARTED)
        snprintf(survey->complaint, sizeof survey->complaint, "cannot fork: %s", strerror(errno));
    if (result != CHILD_ENDED && poll(&(struct pollfd){cancel, POLLIN, 0}, 1, 0) <= 0)
        survey->state = result == CHILD_KILLED && now_ms() >= deadline ? DRIVER_SILENT : DRIVER_GARBLED;
    return result == CHILD_ENDED;
}

/* The two tables are from different moments. With the holders read first, memory that the job allocates in
 * between counts as someone else's. That is the harmless mistake: it is never reported as left by the job. */
static void ask_driver(int64_t deadline, int cancel, struct gpu_survey *survey)
{
    const struct question who = {survey->is_amd, amd_print_holders, "--query-compute-apps=" HOLDER_COLUMNS};
    const struct question what = {survey->is_amd, amd_print_gpus, "--query-gpu=" GPU_COLUMNS NVIDIA_COLUMNS};
    CLEANUP(text_free) struct text holders = {0}, gpus = {0};
    if (!ask(&who, deadline, cancel, &holders, survey) || !ask(&what, deadline, cancel, &gpus, survey))
        return;
    gpus_parse(gpus.data, survey);
    gpu_holders_parse(holders.data, survey);
    gpu_holders_find(&survey->holders);
}

/* A child that hangs in the driver cannot be killed, so without a limit they would pile up. */
void gpu_survey_take(int64_t timeout_ms, int cancel, struct gpu_survey *survey)
{
    static atomic_int failures;
    /* Many machines with an NVIDIA card also have AMD's graphics in their CPU. */
    *survey =
        (struct gpu_survey){.is_amd = access(NVIDIA_DEVICE, F_OK) != 0 && access(AMD_DEVICE, F_OK) == 0};
    if (failures >= MOST_FAILURES)
        return;
    ask_driver(now_ms() + timeout_ms, cancel, survey);
    failures = survey->state == DRIVER_ANSWERED ? 0 : failures + 1;
}

const char *gpu_survey_explain(const struct gpu_survey *survey, struct text *why)
{
    static const struct {
        const char *why, *fix;
    } states[] = {
        [DRIVER_NO_PROGRAM] = {"there is no working nvidia-smi, and no AMD GPU",
                               "if this machine has a GPU, install its driver, or start the container with "
                               "`docker run --gpus all`"},
        [DRIVER_NOT_LOADED] =
            {"NVIDIA's kernel driver is not loaded",
             "as root: modprobe nvidia; after a kernel upgrade, reinstall the driver first"},
        [DRIVER_MISMATCHED] = {"NVIDIA's kernel driver and its libraries are of different versions",
                               "reboot, since the driver was probably upgraded while it was loaded"},
        [DRIVER_FORBIDDEN] = {"this user may not open the GPUs' device files",
                              "join the group that owns /dev/nvidia* or /dev/dri/render*; on a cluster, ask "
                              "the scheduler for a GPU"},
        [DRIVER_NO_GPU] =
            {"the driver shows no GPU",
             "on a cluster, ask the scheduler for one; elsewhere `dmesg` may say what is wrong"},
        [DRIVER_SILENT] = {"the GPU driver does not answer",
                           "look at `dmesg`; a wedged driver usually takes a reboot"},
        [DRIVER_GARBLED] = {"the GPUs cannot be read", "run nvidia-smi by hand, and look at `dmesg`"},
    };
    const enum driver_state state = states[survey->state].why ? survey->state : DRIVER_GARBLED;
    text_printf(why, "%s", states[state].why);
    if (state == DRIVER_GARBLED && survey->complaint[0]) {
        text_printf(why, ": ");
        text_append_printable(why, survey->complaint);
    }
    return states[state].fix;
}

const struct gpu *gpu_survey_find(const struct gpu_survey *survey, uint32_t index)
{
    for (size_t i = 0; i < survey->gpus.count; i++)
        if (survey->gpus.items[i].index == index)
            return &survey->gpus.items[i];
    return NULL;
}

void gpu_survey_free(struct gpu_survey *survey)
{
    free(survey->gpus.items);
    free(survey->holders.items);
    *survey = (struct gpu_survey){0};
}
