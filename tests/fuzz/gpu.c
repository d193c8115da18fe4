/* nvidia-smi's answers, the kernel's log, CUDA_VISIBLE_DEVICES and a job's message, through to the words. The
 * input is all of them at once, and is surveyed twice so that there is a before and an after. */
#include "fuzz.h"
#include "report/report.h"
#include "verdict/errors/known_errors.h"
#include "verdict/gpus.h"

#include <stdio.h>

static void survey_from(const uint8_t *data, size_t size, struct gpu_survey *survey)
{
    CLEANUP(text_free) struct text gpus = input_text(data, size), holders = input_text(data, size);
    gpus_parse(gpus.data, survey);
    gpu_holders_parse(holders.data, survey);
    assert(survey->gpus.count <= MOST_GPUS && (survey->state == DRIVER_ANSWERED) == (survey->gpus.count > 0));
    for (size_t i = 0; i < survey->holders.count; i++) {
        struct gpu_holder *holder = &survey->holders.items[i];
        holder->is_visible = holder->pid % 4 != 0;
        holder->in_job = holder->pid % 2 != 0;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(text_free) struct text text = input_text(data, size), words = {0};
    const char *last_line = strrchr(text.data, '\n') ? strrchr(text.data, '\n') + 1 : NULL;
    const struct gpu_filter filter = {.cuda = last_line && *last_line ? last_line : NULL};
    struct evidence evidence = {0};
    CLEANUP(gpu_survey_free) struct gpu_survey live = {0}, after = {0};
    CLEANUP(report_free) struct report report = {0};
    survey_from(data, size, &live);
    survey_from(data + size / 2, size - size / 2, &after);
    gather_gpus(&evidence.gpus, 1000, &filter, &live);
    report_add_gpus(&report, 1000, &evidence.gpus);
    json_decref(gpus_now_to_json(&evidence.gpus));
    json_decref(report_gpus_to_json(&report));
    struct xid xid;
    if (xid_parse(text.data, &xid))
        gather_xid(&evidence.gpus, 1500, &xid);
    gather_gpus_after(&evidence.gpus, 2000, &filter, &after);

    evidence.error =
        (struct job_error){ERROR_EXCEPTION, known_error_of_kind("gpu-out-of-memory"), .rank = NO_RANK};
    snprintf(evidence.error.message, sizeof evidence.error.message, "%s", text.data);
    const struct ending ending = {.wait_status = 1 << 8, .duration_ms = 2000};
    const struct facts facts = {&(struct settings){0}, &ending, &evidence};
    CLEANUP(verdict_free) struct verdict verdict = verdict_reach(&facts);
    describe_gpus(&evidence.gpus, 2000, true, &verdict.explanation.evidence);
    explanation_join(&verdict.explanation, &words);
    for (const char *at = words.data; *at; at += utf8_length(at))
        assert(((uint8_t)*at >= ' ' || *at == '\n') && utf8_length(at) > 0);
    gpu_evidence_free(&evidence.gpus);
    return 0;
}
