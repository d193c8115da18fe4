#include "cli/doctor_gpus.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "gpu/survey.h"

#include <math.h>
#include <stdio.h>

#define SURVEY_TIMEOUT_MS (10 * SECOND_MS)

static bool is_orphan(const struct process *process)
{
    struct process parent;
    return process_read(process->parent, &parent) && (parent.pid == 1 || equal(parent.name, "systemd"));
}

/* What is odd about a holder, or NULL. */
static const char *diagnose(const struct gpu_holder *holder)
{
    const struct process *process = &holder->process;
    if (!holder->is_visible)
        return "it is in another container, or it has ended and a child keeps its memory";
    if (process->state == 'T')
        return "it is suspended, as by Ctrl-Z: `fg` continues it, and `kill -9` frees the memory";
    if (process->state == 'Z' || (process->state == 'D' && process->resident_pages == 0))
        return "it is exiting; if it stays, it is stuck in the driver, and only a reset or a reboot helps";
    if (is_orphan(process))
        return "its parent is init: if it is left from a job that you ended, `kill -9` frees the memory";
    return NULL;
}

static bool is_listed(const struct gpu_holders *holders, pid_t pid)
{
    for (size_t i = 0; i < holders->count; i++)
        if (holders->items[i].pid == pid)
            return true;
    return false;
}

/* A forked worker inherits its trainer's open GPU, and so keeps the memory after the trainer has been killed.
 * The driver lists no process for it. A daemon forks too, but then leads a session of its own. */
static void find_leftovers(const struct gpu_survey *survey, struct gpu_holders *leftovers)
{
    cleanup_dir DIR *all = opendir("/proc");
    for (const char *name; all && (name = next_name(all));) {
        struct gpu_holder holder = {.pid = (pid_t)strtol(name, NULL, 10), .is_visible = true};
        if (holder.pid > 0 && process_read(holder.pid, &holder.process) &&
            holder.process.forked_without_exec && holder.process.session != holder.pid &&
            !is_listed(&survey->holders, holder.pid) && process_has_gpu_open(holder.pid) &&
            !process_has_gpu_open(holder.process.parent))
            LIST_APPEND(leftovers, holder);
    }
    gpu_holders_name(leftovers);
}

static const char *health_name(enum gpu_health health)
{
    return health == GPU_LOST ? "lost" : health == GPU_NEEDS_RESET ? "needs a reset" : "ok";
}

static json_t *text_or_null(const char *text)
{
    return json_from_text(text[0] ? text : NULL);
}

static json_t *holders_to_json(const struct gpu_holders *holders, const struct gpu *gpu)
{
    json_t *array = json_array();
    for (size_t at = 0; at < holders->count; at++) {
        const struct gpu_holder *holder = &holders->items[at];
        if (!gpu || holder->gpu == gpu->index)
            json_array_append_new(
                array, json_pack("{si so? so so so}", "pid", holder->pid, "memory",
                                 holder->memory ? json_integer((json_int_t)holder->memory) : NULL, "user",
                                 text_or_null(holder->user), "command", text_or_null(holder->command), "note",
                                 json_from_text(gpu ? diagnose(holder) : NULL)));
    }
    return array;
}

static json_t *gpus_to_json(const struct gpu_survey *survey)
{
    json_t *array = json_array();
    for (size_t at = 0; at < survey->gpus.count; at++) {
        const struct gpu *gpu = &survey->gpus.items[at];
        json_array_append_new(
            array, json_pack("{so? so so ss so? so? so? so}", "index",
                             gpu->index == GPU_NO_INDEX ? NULL : json_integer(gpu->index), "uuid",
                             text_or_null(gpu->uuid), "name", text_or_null(gpu->name), "health",
                             health_name(gpu->health), "memory_total",
                             gpu->total ? json_integer((json_int_t)gpu->total) : NULL, "memory_used",
                             gpu->total ? json_integer((json_int_t)gpu->used) : NULL, "busy",
                             isnan(gpu->busy) ? NULL : json_real(gpu->busy), "holders",
                             holders_to_json(&survey->holders, gpu)));
    }
    return array;
}

static void list_holders(const struct gpu_survey *survey, const struct gpu *gpu, struct text *out)
{
    uint64_t listed = 0;
    for (size_t i = 0; i < survey->holders.count; i++) {
        const struct gpu_holder *holder = &survey->holders.items[i];
        if (holder->gpu != gpu->index)
            continue;
        listed += holder->memory;
        text_printf(out, "      %s by ", holder->memory ? format_size(holder->memory).text : "some");
        gpu_holder_describe(holder, out);
        const char *oddity = diagnose(holder);
        text_printf(out, "%s%s\n", oddity ? "\n        " : "", oddity ?: "");
    }
    if (gpu->used >= listed + NOTABLE_GPU_MEMORY)
        text_printf(out,
                    "      %s by no listed process: a desktop, another container, or what a dead job left\n",
                    format_size(gpu->used - listed).text);
}

static void list_gpu(const struct gpu_survey *survey, const struct gpu *gpu, struct text *out)
{
    text_printf(out, gpu->index == GPU_NO_INDEX ? "    a GPU: " : "    GPU %u: ", gpu->index);
    text_append_printable(out, gpu->name[0]  ? gpu->name
                               : gpu->health ? health_name(gpu->health)
                                             : "unreadable");
    if (gpu->health != GPU_HEALTHY)
        text_printf(out, "%s; `dmesg` has the details, and it takes a reset or a reboot",
                    gpu->name[0] ? ", faulty" : "");
    if (gpu->total > 0)
        text_printf(out, ", %s of %s in use", format_size(gpu->used).text, format_size(gpu->total).text);
    if (!isnan(gpu->busy))
        text_printf(out, ", %.0f%% busy", gpu->busy * 100);
    text_printf(out, "%s%s%s\n", gpu->is_partitioned ? ", split by MIG" : "",
                gpu->is_throttled ? ", slowed by heat or hardware" : "",
                gpu->ecc_errors > 0 ? ", has had uncorrected ECC errors" : "");
    list_holders(survey, gpu, out);
}

static void list_leftovers(const struct gpu_holders *leftovers, struct text *out)
{
    if (leftovers->count == 0)
        return;
    text_printf(
        out, "    These keep a GPU open, and so the memory of the process that forked them and has ended:\n");
    for (size_t i = 0; i < leftovers->count; i++) {
        text_printf(out, "      ");
        gpu_holder_describe(&leftovers->items[i], out);
        text_printf(out, "\n");
    }
    text_printf(out, "    fix: if their job is over: kill -9");
    for (size_t i = 0; i < leftovers->count; i++)
        text_printf(out, " %d", leftovers->items[i].pid);
    text_printf(out, "\n");
}

void doctor_examine_gpus(struct gpu_finding *finding)
{
    CLEANUP(gpu_survey_free) struct gpu_survey survey = {0};
    struct gpu_holders leftovers = {0};
    gpu_survey_take(SURVEY_TIMEOUT_MS, -1, &survey);
    gpu_holders_name(&survey.holders);
    if (gpu_devices_exist())
        find_leftovers(&survey, &leftovers);
    finding->mechanism = survey.state != DRIVER_ANSWERED ? "unavailable"
                         : survey.is_amd                 ? "sysfs"
                                                         : "nvidia-smi";
    if (survey.state != DRIVER_ANSWERED)
        finding->fix = gpu_survey_explain(&survey, &finding->why);
    if (survey.version[0]) {
        text_printf(&finding->lines, "    driver: ");
        text_append_printable(&finding->lines, survey.version);
        text_printf(&finding->lines, "\n");
    }
    for (size_t i = 0; i < survey.gpus.count; i++)
        list_gpu(&survey, &survey.gpus.items[i], &finding->lines);
    list_leftovers(&leftovers, &finding->lines);
    finding->fields = json_pack("{so so so}", "driver", text_or_null(survey.version), "devices",
                                gpus_to_json(&survey), "leftovers", holders_to_json(&leftovers, NULL));
    free(leftovers.items);
}
