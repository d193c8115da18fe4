#include "timing/bottleneck.h"

#include "base/cleanup.h"
#include "base/format.h"
#include "proc/roles.h"

#include <sys/param.h>

/* A smaller share of the time is not worth a change. */
#define NOTABLE 0.15
#define NOTABLY_LATE (1.5 * NOTABLE)

enum { FEWEST_SAMPLES = 100, MOST_WORKERS = 32 };

struct inquiry {
    const struct tally *tally;
    const struct remedies *remedies;
    struct trainer_time total;
    double seconds;  /* of all trainers */
    double trainers; /* at a time */
    double cpus;     /* that the job can keep busy */
    double pooled;   /* running threads besides the main ones, on average */
    double demand;   /* all running threads, on average */
};

/* What one rule found. Of all findings, the one with the greatest `loss` is given. */
struct finding {
    double loss; /* a share of the time, or 0 if the rule does not apply */
    const char *kind;
    struct text evidence, change;
};

/* Whether a share is above `threshold` by more than twice the largest standard error that it can have. */
static bool surely_above(const struct inquiry *inquiry, double share, double threshold)
{
    return share > threshold &&
           (share - threshold) * (share - threshold) * tally_effective_samples(inquiry->tally) > 1;
}

static void append_line(struct text *out, const struct line_time *line)
{
    text_printf(out, "%s:%u in %s", basename(line->file), line->line, line->function);
}

static void append_hottest(struct text *out, const struct inquiry *inquiry, struct line_filter filter)
{
    const struct line_times lines = tally_lines(inquiry->tally, filter);
    if (lines.count > 0)
        append_line(out, lines.items);
    else
        text_printf(out, "a line that could not be read");
    free(lines.items);
}

static void append_trainer(struct text *out, const struct trainer_time *trainer)
{
    text_printf(out, trainer->rank == NO_RANK ? "the trainer with pid %d" : "rank %d",
                trainer->rank == NO_RANK ? trainer->pid : trainer->rank);
}

/* Lack of memory or of CPUs makes every line slow, so these two come before all others. */

static void find_swapping(const struct inquiry *inquiry, struct finding *finding)
{
    const struct strain *strain = &inquiry->tally->strain;
    const double rate = (double)strain->major_faults / inquiry->tally->seconds;
    if (strain->swapped < 16 * MIB || rate < 100)
        return;
    *finding = (struct finding){.loss = 3, .kind = "swapping"};
    text_printf(&finding->evidence,
                "The job has up to %s in swap, and waits for a page to come back %.0f times a second.",
                format_size(strain->swapped).text, rate);
    text_printf(&finding->change, "%s by at least %s, or make the job hold less.",
                inquiry->remedies->has_own_memory_limit ? "Raise --memory"
                                                        : "Raise the memory that it can have",
                format_size_flag(strain->swapped).text);
}

static double throttled_share(const struct strain *strain)
{
    return strain->periods > 0 ? (double)strain->throttled_periods / (double)strain->periods : 0;
}

static void find_too_many_threads(const struct inquiry *inquiry, struct finding *finding)
{
    const struct strain *strain = &inquiry->tally->strain;
    /* On a GPU, the threads of autograd and of NCCL spin, and no setting makes them fewer. */
    const double reducible = inquiry->pooled - (inquiry->tally->has_gpu ? 2 * inquiry->trainers : 0);
    if (strain->readings < 3 || inquiry->demand < 1.5 * inquiry->cpus ||
        reducible < MAX(0.6, inquiry->demand / 3))
        return;
    *finding = (struct finding){.loss = 2, .kind = "too-many-threads"};
    text_printf(&finding->evidence, "%.1f threads want to run at a time, and the job has %g CPU%s",
                inquiry->demand, inquiry->cpus, inquiry->cpus == 1 ? "" : "s");
    text_printf(&finding->evidence,
                throttled_share(strain) > NOTABLE ? "; its quota pauses it in %.0f%% of periods." : ".",
                100 * throttled_share(strain));
    const int each = MAX((int)(inquiry->cpus / inquiry->trainers + 0.05), 1);
    if (inquiry->remedies->threads_are_preset)
        text_printf(&finding->change,
                    "Make the thread pools smaller: set OMP_NUM_THREADS=%d, and look for calls such as "
                    "torch.set_num_threads() and cv2.setNumThreads().",
                    each);
    else if (inquiry->remedies->threads_auto_helps && inquiry->trainers < 1.5)
        text_printf(&finding->change, "Add --threads auto.");
    else
        text_printf(&finding->change, "Add --threads %d.", each);
}

static void find_throttling(const struct inquiry *inquiry, struct finding *finding)
{
    const struct strain *strain = &inquiry->tally->strain;
    if (throttled_share(strain) < 0.5 || inquiry->demand < inquiry->cpus / (1 - 2 * NOTABLE))
        return;
    *finding = (struct finding){.loss = NOTABLE, .kind = "throttled"};
    text_printf(&finding->evidence,
                "The job wants %.1f CPUs, and its quota of %g pauses it in %.0f%% of periods.",
                inquiry->demand, strain->quota, 100 * throttled_share(strain));
    text_printf(&finding->change, "%s to %d.",
                strain->quota_is_own                           ? "Raise --cpus"
                : inquiry->remedies->privilege == IN_CONTAINER ? "Raise the container's CPU limit"
                                                               : "Have the CPU limit around trainbox raised",
                (int)(inquiry->demand + 0.95));
}

/* Often only one rank saves, while all the others wait for it. */
static void find_saving(const struct inquiry *inquiry, struct finding *finding)
{
    const struct tally *tally = inquiry->tally;
    double most = 0;
    for (size_t i = 0; i < tally->trainers.count; i++)
        most = MAX(most, tally->trainers.items[i].seconds[ACTIVITY_SAVING] / tally->seconds);
    if (!surely_above(inquiry, most, NOTABLE))
        return;
    *finding = (struct finding){.loss = most, .kind = "saving"};
    text_printf(&finding->evidence, "Saving takes %.0f%% of the time, at ", 100 * most);
    append_hottest(&finding->evidence, inquiry, (struct line_filter){false, ANY, PART_CHECKPOINT});
    text_printf(&finding->evidence, ".");
    text_printf(&finding->change, "Save less often, to a faster disk, or in the background.");
}

/* Ranks keep in step, so the late one is that which waits least for the others. Under NCCL that wait spins
 * and passes for compute. There a rank shows by the time that it spends on anything else. */
static double lateness(const struct trainer_time *trainer, const struct trainer_time *others, bool has_gpu)
{
    const double less_waiting = trainer_share(others, PART_PEERS) - trainer_share(trainer, PART_PEERS);
    const double less_compute = trainer_share(others, PART_COMPUTE) - trainer_share(trainer, PART_COMPUTE);
    return less_waiting + (has_gpu ? MAX(less_compute, 0) : 0);
}

static struct trainer_time all_but(const struct trainer_time *total, const struct trainer_time *trainer)
{
    struct trainer_time others = *total;
    others.worker_seconds -= trainer->worker_seconds;
    for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++)
        others.seconds[activity] -= trainer->seconds[activity];
    return others;
}

/* The line at which a trainer spends the most time beyond what the others spend there. Or NULL. */
static const struct line_time *odd_line(const struct inquiry *inquiry, size_t trainer)
{
    const struct line_times *lines = &inquiry->tally->lines;
    const struct line_time *found = NULL;
    double most = 0;
    for (const struct line_time *own = lines->items; own < lines->items + lines->count; own++) {
        if (own->trainer != trainer || own->in_worker || own->part == PART_PEERS)
            continue;
        double beyond = own->seconds;
        for (const struct line_time *other = lines->items; other < lines->items + lines->count; other++)
            if (other->trainer != trainer && !other->in_worker && other->part == own->part &&
                is_same_line(own, other))
                beyond -= other->seconds / (inquiry->trainers - 1);
        if (beyond > most) {
            most = beyond;
            found = own;
        }
    }
    return found;
}

/* Equally slow workers drift out of phase, and the rank whose batches come last then looks late. Helping it
 * can gain only the share of the time that the others' workers have to spare. */
static double spare_in_other_workers(const struct inquiry *inquiry, const struct trainer_time *trainer)
{
    const double others = all_but(&inquiry->total, trainer).worker_seconds / (inquiry->trainers - 1);
    return trainer->worker_seconds > 0 ? 1 - others / trainer->worker_seconds : 1;
}

static void find_straggler(const struct inquiry *inquiry, struct finding *finding)
{
    const struct tally *tally = inquiry->tally;
    size_t latest = 0;
    double most = 0;
    for (size_t i = 0; inquiry->trainers > 1.5 && i < tally->trainers.count; i++) {
        const struct trainer_time *trainer = &tally->trainers.items[i];
        const struct trainer_time others = all_but(&inquiry->total, trainer);
        const double late = lateness(trainer, &others, tally->has_gpu);
        if (trainer->has_peers && trainer_seconds(trainer) > tally->seconds / 2 && late > most) {
            most = late;
            latest = i;
        }
    }
    const struct line_time *line =
        surely_above(inquiry, most, NOTABLY_LATE) ? odd_line(inquiry, latest) : NULL;
    if (!line || line->part == PART_CHECKPOINT)
        return;
    const struct trainer_time *straggler = &tally->trainers.items[latest];
    const bool awaits_workers =
        line->part == PART_DATA && straggler->seconds[ACTIVITY_AWAITING_WORKERS] > most / 2 * tally->seconds;
    if (awaits_workers && !surely_above(inquiry, spare_in_other_workers(inquiry, straggler), NOTABLY_LATE))
        return;
    *finding = (struct finding){.loss = most, .kind = "straggler"};
    text_printf(&finding->evidence, "The other ranks %slose about %.0f%% of their time waiting for ",
                tally->has_gpu ? "probably " : "", 100 * most);
    append_trainer(&finding->evidence, straggler);
    text_printf(&finding->evidence, ", which is late at ");
    append_line(&finding->evidence, line);
    if (awaits_workers) {
        text_printf(&finding->evidence, ", while its workers are at ");
        append_hottest(&finding->evidence, inquiry, (struct line_filter){true, (ssize_t)latest, ANY});
    }
    text_printf(&finding->evidence, ".");
    text_printf(&finding->change, "Find why that takes longer on ");
    append_trainer(&finding->change, straggler);
    text_printf(&finding->change, ": work that it alone does, larger samples, or a slower disk or device.");
}

/* How each trainer gets its data. */
struct loading {
    bool by_workers;
    double busy;    /* how many processes load at a time, on average over the whole run */
    double running; /* the share of their time that they need a CPU for */
    double sharing; /* the share that goes to copying into shared memory */
    double wait;    /* the share of the trainer's time */
};

/* How many workers for each trainer would end its wait, or as many as the CPUs allow. */
static int workers_wanted(const struct inquiry *inquiry, const struct loading *loading)
{
    const double needed = loading->busy / MAX(1 - loading->wait, 0.01);
    const double others = MAX(inquiry->demand - inquiry->trainers * loading->busy * loading->running, 0);
    const double fit = (inquiry->cpus - others) / inquiry->trainers / MAX(loading->running, 0.01);
    return (int)MIN(MIN(needed * 1.2 + 1, fit + 0.5),
                    MAX(MOST_WORKERS, 2 * loading->busy * loading->running + 0.5));
}

static void advise_on_loading(const struct inquiry *inquiry, const struct loading *loading,
                              struct finding *finding)
{
    const struct remedies *remedies = inquiry->remedies;
    const int wanted = workers_wanted(inquiry, loading);
    const bool more_help = wanted > (loading->by_workers ? loading->busy + 0.6 : 0);
    const struct line_filter hottest = {loading->by_workers, ANY, PART_DATA};
    if (loading->sharing > 0.4 && remedies->huge_shm_size > 0) {
        finding->kind = "shared-memory-faults";
        text_printf(&finding->evidence,
                    "Workers spend %.0f%% of their time copying batches into shared memory, one small page "
                    "at a time.",
                    100 * loading->sharing);
        text_printf(&finding->change, "Add --shm %s, which brings huge pages%s.",
                    format_size_flag(remedies->huge_shm_size).text,
                    remedies->huge_shm_is_certain ? "" : " if `trainbox doctor` shows a tmpfs for it");
        return;
    }
    const bool is_blocked = loading->running < 0.5;
    if (!loading->by_workers)
        text_printf(&finding->evidence, "Each loads its own, mostly at ");
    else if (is_blocked)
        text_printf(
            &finding->evidence,
            "Workers spend %.0f%% of their time blocked, probably on a disk or the network, mostly at ",
            100 * (1 - loading->running));
    else
        text_printf(&finding->evidence, "All workers are busy, mostly at ");
    append_hottest(&finding->evidence, inquiry, hottest);
    text_printf(&finding->evidence, ". The job uses %.1f of its %g CPU%s.",
                MIN(inquiry->demand, inquiry->cpus), inquiry->cpus, inquiry->cpus == 1 ? "" : "s");

    if (more_help) {
        finding->kind = !loading->by_workers ? "no-workers"
                        : is_blocked         ? "workers-blocked"
                                             : "too-few-workers";
        text_printf(&finding->change, "Give the DataLoader num_workers=%d%s.", wanted,
                    is_blocked ? ", or stage the data on a local disk" : "");
        if (!loading->by_workers)
            text_printf(&finding->change, " An IterableDataset must then share out its samples among them.");
    } else if (is_blocked) {
        finding->kind = "workers-blocked";
        text_printf(&finding->change, "Stage the data on a local disk, or read it in larger pieces.");
    } else {
        finding->kind = "slow-loading";
        text_printf(&finding->change, "More workers would not help. Make ");
        append_hottest(&finding->change, inquiry, hottest);
        text_printf(&finding->change, " faster, or do its work once, before training.");
    }
}

static void find_data_wait(const struct inquiry *inquiry, struct finding *finding)
{
    const double *own = inquiry->total.seconds, *workers = inquiry->tally->awaited_seconds;
    const double wait = trainer_share(&inquiry->total, PART_DATA), half = wait * inquiry->seconds / 2;
    const double loads = own[ACTIVITY_LOADING] + own[ACTIVITY_LOADING_BLOCKED];
    const double busy =
        workers[ACTIVITY_LOADING] + workers[ACTIVITY_LOADING_BLOCKED] + workers[ACTIVITY_SHARING];
    if (!surely_above(inquiry, wait, NOTABLE))
        return;
    finding->loss = wait;
    text_printf(&finding->evidence, "Trainers spend %.0f%% of their time on getting data. ", 100 * wait);
    if (own[ACTIVITY_AWAITING_TF_DATA] > half) {
        finding->kind = "tf-data";
        text_printf(&finding->evidence, "They wait for tf.data at ");
        append_hottest(&finding->evidence, inquiry, (struct line_filter){false, ANY, PART_DATA});
        text_printf(&finding->evidence, ".");
        text_printf(&finding->change,
                    "Give map() num_parallel_calls=tf.data.AUTOTUNE, and end with prefetch().");
    } else if (own[ACTIVITY_STARTING_WORKERS] > half && inquiry->tally->workers_ended > 0) {
        finding->kind = "workers-restart";
        text_printf(&finding->evidence, "Workers start again for every epoch, and that alone takes %.0f%%.",
                    100 * own[ACTIVITY_STARTING_WORKERS] / inquiry->seconds);
        text_printf(&finding->change, "Give the DataLoader persistent_workers=True.");
    } else if (loads > half && own[ACTIVITY_AWAITING_WORKERS] < half / 2) {
        advise_on_loading(
            inquiry, &(struct loading){.busy = wait, .running = own[ACTIVITY_LOADING] / loads, .wait = wait},
            finding);
    } else if (busy > 2 * workers[ACTIVITY_IDLE]) {
        advise_on_loading(
            inquiry,
            &(struct loading){.by_workers = true,
                              .busy = (busy + workers[ACTIVITY_IDLE]) / own[ACTIVITY_AWAITING_WORKERS],
                              .running = 1 - workers[ACTIVITY_LOADING_BLOCKED] / busy,
                              .sharing = workers[ACTIVITY_SHARING] / busy,
                              .wait = wait},
            finding);
    } else {
        finding->loss = 0;
    }
}

static struct inquiry inquire(const struct tally *tally, const struct remedies *remedies)
{
    const struct strain *strain = &tally->strain;
    struct inquiry inquiry = {.tally = tally, .remedies = remedies, .total = tally_total(tally)};
    inquiry.seconds = trainer_seconds(&inquiry.total);
    inquiry.trainers = inquiry.seconds / tally->seconds;
    inquiry.cpus = strain->quota > 0 ? MIN(strain->quota, strain->cpus) : strain->cpus;
    inquiry.pooled = (double)strain->pool_threads / (double)strain->readings;
    inquiry.demand = inquiry.pooled + tally->running_seconds / tally->seconds;
    return inquiry;
}

struct bottleneck bottleneck_find(const struct tally *tally, const struct remedies *remedies)
{
    static void (*const rules[])(const struct inquiry *, struct finding *) = {
        find_swapping, find_too_many_threads, find_throttling, find_saving, find_straggler, find_data_wait};
    struct bottleneck worst = {0};
    if (tally_effective_samples(tally) < FEWEST_SAMPLES || tally->strain.readings == 0)
        return worst;
    const struct inquiry inquiry = inquire(tally, remedies);
    double most = 0;
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        struct finding finding = {0};
        rules[i](&inquiry, &finding);
        if (finding.loss > most) {
            most = finding.loss;
            bottleneck_free(&worst);
            worst = (struct bottleneck){xstrdup(finding.kind), xstrdup(text_string(&finding.evidence)),
                                        xstrdup(text_string(&finding.change))};
        }
        text_free(&finding.evidence);
        text_free(&finding.change);
    }
    return worst;
}

void bottleneck_free(struct bottleneck *bottleneck)
{
    free(bottleneck->kind);
    free(bottleneck->evidence);
    free(bottleneck->change);
    *bottleneck = (struct bottleneck){0};
}
