/* Notes: things worth printing at the end of an attempt, though they are not why the job ended. */
#include "verdict/explanation.h"

#include "base/cleanup.h"
#include "base/format.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

/* Five seconds, at the usual period. */
enum { FEWEST_PERIODS = 50 };

void add_note(struct strings *notes, const char *format, ...)
{
    char line[512];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    strings_add(notes, line);
}

/* An OOM kill while the job saves its checkpoint matters even to a user who stopped the job on purpose. */
static void note_unprinted_kill(const struct evidence *evidence, struct strings *notes)
{
    CLEANUP(text_free) struct text line = {0};
    if (!evidence->oom.shortage.seen || evidence->kills_printed > 0)
        return;
    describe_oom_kill(&evidence->oom, &line);
    strings_add(notes, text_string(&line));
}

/* Throttling is what a CPU quota is for. It is worth a note only if the job has more threads than the quota
 * can run, or if it timed out. */
static void note_throttling(const struct facts *facts, bool timed_out, struct strings *notes)
{
    const struct throttling *cpu = &facts->evidence->throttling;
    const double allowed_ms = cpu->quota * (double)facts->ending->duration_ms;
    const bool heavy = cpu->periods >= FEWEST_PERIODS && cpu->throttled_periods > cpu->periods / 2 &&
                       (double)facts->evidence->cpu_ms > allowed_ms / 4;
    const bool curable = facts->settings->threads.mode == THREADS_OFF && cpu->most_threads > 1 &&
                         cpu->most_threads > cpu->quota;
    if (!heavy || !(curable || timed_out))
        return;
    CLEANUP(text_free) struct text line = {0};
    text_printf(&line, "the job was throttled in %" PRIu64 "%% of the periods of its quota of %g CPU%s",
                cpu->throttled_periods * 100 / cpu->periods, cpu->quota, cpu->quota > 1 ? "s" : "");
    if (curable)
        text_printf(&line, ", with %u threads in one process; --threads auto fits thread pools to the quota",
                    cpu->most_threads);
    strings_add(notes, text_string(&line));
}

/* A name that a failed job left defeats the next attempt to make it, however small the file is. One with a
 * digit in it is probably made up anew for each run. */
static void note_leftovers(const struct evidence *evidence, bool has_failed, struct strings *notes)
{
    const struct leftovers *leftovers = &evidence->leftovers;
    const bool is_in_the_way =
        has_failed && leftovers->count > 0 && !strpbrk(leftovers->largest, "0123456789");
    if (leftovers->bytes < MIB && !is_in_the_way)
        return;
    CLEANUP(text_free) struct text line = {0};
    cleanup_free char *path = xasprintf("/dev/shm/%s", leftovers->largest);
    text_printf(&line, "the job probably left ");
    text_append_quoted(&line, path);
    if (leftovers->count > 1)
        text_printf(&line, " (%" PRIu64 " new files in all)", leftovers->count);
    text_printf(&line, ", holding %s of memory until deleted%s%s", format_size(leftovers->bytes).text,
                is_in_the_way ? "; the next run may fail to make it anew" : "",
                evidence->shm.brokered ? "" : "; with --shm SIZE such files end with the job");
    strings_add(notes, text_string(&line));
}

static void note_broker_failure(int errnum, struct strings *notes)
{
    if (errnum == 0)
        return;
    add_note(notes,
             "the shared-memory broker could not serve some of the job's calls (%s), so they went to "
             "the real, smaller /dev/shm; if that matters, check the limits on memory and open files, "
             "or enlarge /dev/shm itself",
             strerror(errnum));
}

/* torchrun kills its ranks 30 seconds after a stop, or from PyTorch 2.12 after the time that we pass it. That
 * kill cannot be seen from here, but an end just after one of those times is its sign. */
static void note_ranks_cut_off(const struct facts *facts, struct strings *notes)
{
    enum { OWN_TIMEOUT_MS = 30000, EXIT_MS = 5000 };
    const struct ending *ending = facts->ending;
    const int64_t took_ms = ending->all_gone_ms - ending->stop_ms,
                  passed_ms = facts->settings->stop_timeout_ms;
    const bool own_deadline_came = ending->reason != END_NOT_BY_TRAINBOX && took_ms >= passed_ms;
    const int64_t limit_ms = took_ms >= passed_ms ? MAX(passed_ms, OWN_TIMEOUT_MS) : OWN_TIMEOUT_MS;
    if (!facts->evidence->has_torchrun || ending->stop_ms == 0 || own_deadline_came || took_ms < limit_ms ||
        took_ms > limit_ms + EXIT_MS)
        return;
    add_note(notes, "torchrun probably killed its ranks %s after the stop, before they had saved; %s",
             format_duration(limit_ms).text,
             limit_ms > OWN_TIMEOUT_MS ? "raise --stop-timeout"
                                       : "from PyTorch 2.12 it waits as long as --stop-timeout; before "
                                         "that, save on a --checkpoint-signal that comes earlier");
}

void verdict_add_notes(const struct facts *facts, struct verdict *verdict)
{
    const struct evidence *evidence = facts->evidence;
    if (verdict->cause != CAUSE_OUT_OF_MEMORY)
        note_unprinted_kill(evidence, &verdict->notes);
    note_ranks_cut_off(facts, &verdict->notes);
    if (verdict->cause == CAUSE_STOPPED || was_ended_on_purpose(facts->ending))
        return;
    note_broker_failure(facts->ending->broker_errnum, &verdict->notes);
    note_throttling(facts, verdict->cause == CAUSE_TIMEOUT, &verdict->notes);
    note_leftovers(evidence, verdict->cause != CAUSE_OK, &verdict->notes);
}
