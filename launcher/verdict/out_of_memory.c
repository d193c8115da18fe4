/* How memory came to run out, or soon will, and the words for that. */
#include "verdict/explanation.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "verdict/errors/known_errors.h"

#include <inttypes.h>
#include <signal.h>

/* Growth that is briefer or faster than this is one large allocation being filled. */
enum { SHORTEST_LEAK_MS = 1500, FASTEST_LEAK_PER_SECOND = 512 * MIB };

static uint64_t per_second(struct growth growth)
{
    return (uint64_t)((double)growth.amount * SECOND_MS / (double)MAX(growth.span_ms, 1));
}

/* How large the job could become. */
static uint64_t reachable_size(const struct memory_history *history)
{
    return footprint_total(&history->latest) + history->ceiling.room;
}

/* What an enclosing limit holds that is known to be neither the job's nor its neighbours'. As far as forked
 * workers had pages left to copy, it is probably their copies, which no sample can see. */
static uint64_t unmeasured_copies(const struct memory_history *history)
{
    const uint64_t unclaimed = excess(history->ceiling.size, reachable_size(history) + history->neighbours);
    const uint64_t still_shared = excess(history->latest.heap_apart, history->latest.heap);
    return history->ceiling.owner == ENCLOSING_LIMIT ? MIN(unclaimed, still_shared) : 0;
}

static uint64_t copied_by_workers(const struct memory_history *history)
{
    return excess(history->latest.heap, history->most_shared.heap) + unmeasured_copies(history);
}

static bool has_unshared(const struct memory_history *history)
{
    const struct footprint *then = &history->most_shared, *now = &history->latest;
    const uint64_t copied = copied_by_workers(history);
    return copied > (reachable_size(history) + unmeasured_copies(history)) / 5 &&
           then->heap_apart > then->heap + copied / 2 &&
           excess(now->heap_apart, then->heap_apart) < copied / 2;
}

/* Steady growth explains the kill only if it led all the way to the ceiling. A slow leak may have been
 * overtaken by a spike. */
static bool has_leaked(const struct memory_history *history, int64_t at_ms)
{
    const struct growth growth = trend_steady_growth(&history->trend);
    const int64_t unseen_ms = MAX(at_ms - trend_last(&history->trend).at_ms, 0);
    const uint64_t unseen = per_second(growth) * (uint64_t)unseen_ms / SECOND_MS;
    return growth.span_ms >= SHORTEST_LEAK_MS && per_second(growth) <= FASTEST_LEAK_PER_SECOND &&
           growth.amount >= reachable_size(history) / 10 &&
           history->ceiling.room <= 2 * unseen + reachable_size(history) / 5;
}

static struct trend_point point_at(const struct memory_history *history, int64_t at_ms)
{
    const int64_t then = MIN(at_ms, trend_last(&history->trend).at_ms);
    return then <= 0 ? (struct trend_point){0}
                     : (struct trend_point){then, (uint64_t)trend_at(&history->trend, then)};
}

/* What the job had shortly before the end. */
static struct trend_point before_the_rise(const struct memory_history *history, int64_t at_ms)
{
    const struct growth growth = trend_steady_growth(&history->trend);
    const int64_t rise_ms = per_second(growth) > FASTEST_LEAK_PER_SECOND ? growth.span_ms : 0;
    return point_at(history, at_ms - MAX(rise_ms, SHORTEST_LEAK_MS));
}

/* Far enough back to see past the seconds that a job spends at its limit while its page cache is evicted. */
static struct trend_point before_the_climb(const struct memory_history *history, int64_t at_ms)
{
    return point_at(history, at_ms - MIN(at_ms / 2, 30 * SECOND_MS));
}

static enum memory_shape shape_of_the_end(const struct memory_history *history, int64_t at_ms)
{
    const uint64_t close = reachable_size(history) / 4 * 3;
    const struct trend_point before = before_the_rise(history, at_ms);
    if (before.value >= close)
        return before_the_climb(history, at_ms).value >= close ? SHAPE_LEVEL : SHAPE_CLIMB;
    const uint64_t rise_before = excess(before.value, point_at(history, 2 * before.at_ms - at_ms).value);
    return rise_before > (reachable_size(history) - before.value) / 2 ? SHAPE_CLIMB : SHAPE_SPIKE;
}

enum memory_shape memory_shape(const struct memory_history *history, int64_t at_ms)
{
    if (history->ceiling.owner != OWN_LIMIT &&
        reachable_size(history) + unmeasured_copies(history) < history->ceiling.size / 2)
        return SHAPE_CROWDED;
    if (has_unshared(history))
        return SHAPE_UNSHARING;
    if (history->latest.shared > reachable_size(history) / 2)
        return SHAPE_SHARED;
    if (has_leaked(history, at_ms))
        return SHAPE_LEAK;
    return shape_of_the_end(history, at_ms);
}

/* Loading is trusted only if every mark shows it, since a training loop loads things too. */
static enum phase phase_in(const struct memory_history *history)
{
    enum phase phase = history->mark_count > 0 ? PHASE_LOADING : PHASE_UNSEEN;
    for (size_t i = 0; i < history->mark_count; i++)
        phase = MIN(phase, history->marks[i].phase);
    return history->has_trained ? PHASE_TRAINING : phase;
}

static bool is_brief(const struct memory_history *history)
{
    return trend_steady_growth(&history->trend).span_ms < 10 * MINUTE_MS;
}

/* Whether the job is in a loop that, at the pace so far, will run out of turns before memory runs out. */
static bool loop_ends_in_time(const struct memory_history *history)
{
    if (history->mark_count == 0)
        return false;
    const struct growth_mark *first = history->marks, *last = &history->marks[history->mark_count - 1];
    if (last > first && last->loop.iterator != last[-1].loop.iterator) /* it may just have ended */
        last--;
    while (first->pid != last->pid || first->loop.iterator != last->loop.iterator)
        first++;
    const uint64_t turns = excess(first->loop.turns_left, last->loop.turns_left);
    const double per_turn = (double)excess(last->used, first->used) / (double)MAX(turns, 1);
    return turns > 0 &&
           (double)last->used + per_turn * (double)last->loop.turns_left < (double)reachable_size(history);
}

bool is_briefly_loading(const struct memory_history *history)
{
    const bool is_loading =
        phase_in(history) == PHASE_LOADING || (!history->has_trained && loop_ends_in_time(history));
    return is_loading && is_brief(history) && !has_unshared(history);
}

static bool is_same_place(const struct growth_mark *a, const struct growth_mark *b)
{
    return a->pid == b->pid && a->where.line == b->where.line && equal(a->where.file, b->where.file);
}

/* Where the process that grew last was found most often during the rise that ended at `at_ms`, or NULL. In a
 * tie it is the later one. */
static const struct growth_mark *place_of_growth(const struct memory_history *history,
                                                 enum memory_shape shape, int64_t at_ms)
{
    const int64_t from_ms = shape == SHAPE_LEAK    ? at_ms - trend_steady_growth(&history->trend).span_ms
                            : shape == SHAPE_SPIKE ? before_the_rise(history, at_ms).at_ms
                            : shape == SHAPE_CLIMB ? before_the_climb(history, at_ms).at_ms
                                                   : NEVER;
    /* A rise may begin within that time, after other work. What came last is what ran into the limit. */
    const size_t oldest = shape == SHAPE_LEAK ? 0 : excess(history->mark_count, 2);
    const struct growth_mark *const end = history->marks + history->mark_count, *best = NULL;
    size_t most = 0;
    for (const struct growth_mark *mark = history->marks + oldest; mark < end; mark++) {
        size_t count = 0;
        for (const struct growth_mark *other = history->marks + oldest; other < end; other++)
            count += other->at_ms > from_ms && is_same_place(mark, other);
        if (mark->pid == end[-1].pid && count > 0 && count >= most) {
            most = count;
            best = mark;
        }
    }
    return best;
}

struct job_error out_of_memory_error(const struct evidence *evidence)
{
    const struct memory_history *history = &evidence->oom.before;
    const int64_t at_ms = evidence->oom.shortage.at_ms;
    const struct growth_mark *mark = place_of_growth(history, memory_shape(history, at_ms), at_ms);
    /* A launcher or a DataLoader may have told whom it lost. */
    struct job_error error =
        evidence->error.signal == SIGKILL ? evidence->error : (struct job_error){.rank = NO_RANK};
    if (mark && (!error.form || error.pid == mark->inner_pid))
        error = (struct job_error){
            .where = mark->where, .rank = mark->rank, .pid = mark->inner_pid, .in_worker = mark->in_worker};
    error.form = ERROR_EXIT;
    error.signal = SIGKILL;
    error.known = known_error_of_kind("out-of-memory");
    return error;
}

static void add_place(const struct memory_history *history, enum memory_shape shape, int64_t at_ms,
                      struct text *summary)
{
    const struct growth_mark *mark = place_of_growth(history, shape, at_ms);
    if (!mark || !mark->where.file[0])
        return;
    text_printf(summary, "; ");
    describe_who(mark->rank, mark->in_worker, summary);
    text_printf(summary, " grew");
    describe_where(&mark->where, summary);
}

static void describe_ceiling(const struct ceiling *ceiling, struct text *line)
{
    static const char *const whose[] = {
        [OWN_LIMIT] = "limit",
        [ENCLOSING_LIMIT] = "limit of the container or cgroup around trainbox",
        [HOST_LIMIT] = "that this machine has",
    };
    if (ceiling->owner == HIDDEN_LIMIT)
        text_printf(line, "what was probably an enclosing limit, since this machine had memory free");
    else
        text_printf(line, "the %s %s", format_size(ceiling->size).text, whose[ceiling->owner]);
}

static void describe_killing(const struct oom_evidence *oom, struct text *line)
{
    if (oom->kills == 0) {
        text_printf(line, "the watchdog killed the job at %s, over ",
                    format_size(footprint_total(&oom->before.latest)).text);
        describe_ceiling(&oom->before.ceiling, line);
        return;
    }
    text_printf(line, "the kernel %skilled ", oom->inferred ? "probably " : "");
    if (oom->victim.pid > 0)
        name_process(&oom->victim, line);
    else
        text_printf(line, "a process of the job");
    if (oom->kills > 1)
        text_printf(line, " and %" PRIu64 " more", oom->kills - 1);
    text_printf(line, " at ");
    describe_ceiling(&oom->before.ceiling, line);
}

void describe_oom_kill(const struct oom_evidence *oom, struct text *line)
{
    text_printf(line, "out of memory after %s: ", format_duration(oom->shortage.at_ms).text);
    describe_killing(oom, line);
    add_place(&oom->before, memory_shape(&oom->before, oom->shortage.at_ms), oom->shortage.at_ms, line);
}

static void describe_growth(const struct memory_history *history, struct text *line)
{
    const struct growth growth = trend_steady_growth(&history->trend);
    const bool slow = per_second(growth) < MIB;
    const double amount = (double)growth.amount * (double)(slow ? HOUR_MS : SECOND_MS);
    text_printf(line, "grew steadily by %s/%s",
                format_size((uint64_t)(amount / (double)MAX(growth.span_ms, 1))).text, slow ? "h" : "s");
}

static void describe_shape(const struct memory_history *history, enum memory_shape shape, int64_t at_ms,
                           struct text *line)
{
    const struct trend_point before =
        shape == SHAPE_CLIMB ? before_the_climb(history, at_ms) : before_the_rise(history, at_ms);
    if (shape == SHAPE_LEAK)
        describe_growth(history, line);
    else if (shape == SHAPE_SPIKE || shape == SHAPE_CLIMB)
        text_printf(line, "%s from %s within %s", shape == SHAPE_SPIKE ? "jumped" : "climbed",
                    format_size(before.value).text, format_duration(at_ms - before.at_ms).text);
    else if (shape == SHAPE_UNSHARING)
        text_printf(line, "forked processes copied %s that they had shared",
                    format_size(copied_by_workers(history)).text);
    else if (shape == SHAPE_CROWDED)
        text_printf(line, "other processes held %s",
                    format_size(history->ceiling.size - reachable_size(history)).text);
    else
        text_printf(line, shape == SHAPE_SHARED ? "mostly shared memory" : "stayed close to the limit");
}

static void add_history(const struct memory_history *history, enum memory_shape shape, int64_t at_ms,
                        struct text *lines)
{
    const struct footprint *latest = &history->latest;
    text_printf(lines, "  memory  ");
    trend_draw(&history->trend, reachable_size(history), lines);
    text_printf(lines, "  ");
    describe_shape(history, shape, at_ms, lines);
    text_printf(lines, "; last seen with %s heap, %s shared", format_size(latest->heap).text,
                format_size(latest->shared).text);
    if (latest->swap > 0)
        text_printf(lines, ", %s swapped", format_size(latest->swap).text);
    text_printf(lines, "\n");
}

static const char *const advice_for[] = {
    [SHAPE_LEAK] = "  Steady growth probably means that something is kept from every step, and more memory "
                   "only delays it.\n",
    [SHAPE_CLIMB] =
        "  The job was either still loading or leaking fast. If it fills a higher limit too, look for "
        "something that is kept from every step.\n",
    [SHAPE_SPIKE] =
        "  A sudden rise is probably one large allocation: a batch, a model, or a file that is read whole.\n",
    [SHAPE_UNSHARING] =
        "  A forked worker probably copies the data set page by page, since Python writes to each object it "
        "reads.\n"
        "  Keep it in NumPy arrays or tensors in place of lists and dicts, or use fewer workers.\n",
    [SHAPE_SHARED] =
        "  Shared memory counts against the limit, and so do files in /dev/shm.\n"
        "  Use fewer workers or fewer batches in flight, and delete the files that are done with.\n",
    [SHAPE_CROWDED] = "  Most of the memory was not this job's: `ps aux --sort=-rss` shows who has it.\n",
    [SHAPE_LEVEL] = "  The job probably just needs more than it has.\n",
};

static void advise_more_memory(const struct ceiling *ceiling, struct text *advice)
{
    text_printf(advice, "  Use a smaller batch or fewer workers, or ");
    if (ceiling->owner == OWN_LIMIT)
        text_printf(advice, "raise the limit: --memory %s.\n", format_size_flag(ceiling->size * 2).text);
    else if (ceiling->owner != HOST_LIMIT)
        text_printf(advice,
                    "raise that limit: docker run --memory, resources.limits.memory, sbatch --mem.\n");
    else
        text_printf(advice, "a machine with more memory.\n");
}

void advise_thp_off(uint64_t bytes, struct text *advice)
{
    text_printf(advice,
                "  Huge pages held %s, and those that were looked at were mostly empty: try --thp off.\n",
                format_size(bytes).text);
}

void advise_on_leak(unsigned frameworks, struct text *advice)
{
    static const struct {
        enum framework framework;
        const char *line;
    } lines[] = {
        {FRAMEWORK_PYTORCH, "In PyTorch, look for a summed or stored loss that lacks .item() or .detach()."},
        {FRAMEWORK_JAX,
         "In JAX, look for stored arrays, and for a function that is compiled anew at every step."},
        {FRAMEWORK_TENSORFLOW,
         "In TensorFlow, look for a model, a tf.function or a Dataset that is made anew inside the loop."},
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (frameworks & lines[i].framework)
            text_printf(advice, "  %s\n", lines[i].line);
}

static void advise(const struct facts *facts, const struct memory_history *history, enum memory_shape shape,
                   struct text *advice)
{
    const bool is_loading =
        (shape == SHAPE_LEAK || shape == SHAPE_CLIMB) && phase_in(history) == PHASE_LOADING;
    const bool is_sparse = history->mark_count > 0 && history->marks[history->mark_count - 1].is_sparse;
    if (is_loading)
        text_printf(advice,
                    "  The stacks show it loading, and not yet training. Load less at a time, or map the "
                    "files into memory.\n");
    else
        text_printf(advice, "%s", advice_for[shape]);
    if (shape == SHAPE_LEAK && !is_loading)
        advise_on_leak(facts->evidence->frameworks, advice);
    else if (is_loading || shape == SHAPE_SPIKE || shape == SHAPE_CLIMB || shape == SHAPE_LEVEL)
        advise_more_memory(&history->ceiling, advice);
    if (facts->settings->thp != THP_OFF && is_sparse && history->latest.huge > reachable_size(history) / 4)
        advise_thp_off(history->latest.huge, advice);
}

void explain_out_of_memory(const struct facts *facts, struct explanation *explanation)
{
    const struct oom_evidence *oom = &facts->evidence->oom;
    const struct memory_history *history = &oom->before;
    const enum memory_shape shape = memory_shape(history, oom->shortage.at_ms);
    const struct job_error victim = out_of_memory_error(facts->evidence);
    describe_killing(oom, &explanation->summary);
    add_place(history, shape, oom->shortage.at_ms, &explanation->summary);
    if (victim.rank != NO_RANK && !victim.where.file[0]) {
        text_printf(&explanation->summary, "; that was ");
        describe_who(victim.rank, victim.in_worker, &explanation->summary);
    }
    if (history->trend.count > 0)
        add_history(history, shape, oom->shortage.at_ms, &explanation->evidence);
    advise(facts, history, shape, &explanation->advice);
}

/* A job that has not been seen to train may be loading its data, and stop short of the limit. */
void explain_forecast(const struct facts *facts, const struct memory_history *history, int64_t left_ms,
                      struct explanation *explanation)
{
    const enum memory_shape shape = has_unshared(history) ? SHAPE_UNSHARING : SHAPE_LEAK;
    const bool may_be_loading =
        shape == SHAPE_LEAK && phase_in(history) == PHASE_UNCLEAR && is_brief(history);
    const int64_t at_ms = trend_last(&history->trend).at_ms;
    text_printf(&explanation->summary, "memory will probably reach ");
    describe_ceiling(&history->ceiling, &explanation->summary);
    text_printf(&explanation->summary, " in about %s", format_duration(left_ms).text);
    add_place(history, shape, at_ms, &explanation->summary);
    add_history(history, shape, at_ms, &explanation->evidence);
    if (may_be_loading)
        text_printf(&explanation->advice,
                    "  The stacks show no training step. If that line only loads data, all is "
                    "well as long as it ends in time.\n");
    else
        advise(facts, history, shape, &explanation->advice);
}
