#include "monitor/growth.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/thread.h"
#include "proc/python/interpreter.h"
#include "proc/python/stacks.h"
#include "proc/sparse.h"

enum { READ_TIMEOUT_MS = 500 };

pid_t growth_find_process(const struct processes *before, const struct processes *now)
{
    pid_t grower = 0;
    uint64_t most = 0;
    for (const struct process *process = now->items; process < now->items + now->count; process++) {
        /* A fork starts with its parent's pages. */
        uint64_t had = process->forked_without_exec ? process->resident_pages : 0;
        for (size_t i = 0; i < before->count; i++)
            if (before->items[i].pid == process->pid)
                had = before->items[i].resident_pages;
        if (excess(process->resident_pages, had) > most) {
            most = process->resident_pages - had;
            grower = process->pid;
        }
    }
    return grower;
}

/* Whether memory that grows at a call is start-up's or training's. The table in timing/activity.c answers
 * another question: there a DataLoader counts as loading, and a guess from the user's own names, which are
 * much alike from one project to the next, would be too unsure. */
static const struct {
    const char *file, *function;
    enum phase phase;
} telling_frames[] = {
    {"<frozen importlib*", "*", PHASE_LOADING},
    {"*/@(torch/serialization.py|safetensors/*|pandas/io/*|numpy/lib/*npyio*|json/decoder.py)", "[_lr]*",
     PHASE_LOADING},
    {"*", "@(from_pretrained|load|load_*|__init__)", PHASE_LOADING},
    {"*/torch/@(autograd|optim)/*", "@(backward|grad|step|wrapper)", PHASE_TRAINING},
    {"*/torch/utils/data/*", "@(__next__|_worker_loop)", PHASE_TRAINING},
    {"*", "@(forward|*_step|train*_epoch|_inner_training_loop|fit|train_on_batch)", PHASE_TRAINING},
};

/* Whatever a training step calls, it is still a training step. */
static enum phase phase_of(const struct python_stack *stack)
{
    enum phase phase = PHASE_UNCLEAR;
    for (const struct python_frame *frame = stack->items; frame < stack->items + stack->count; frame++)
        for (size_t i = 0; i < COUNT_OF(telling_frames); i++)
            if (python_frame_matches(frame, telling_frames[i].file, telling_frames[i].function))
                phase = MAX(phase, telling_frames[i].phase);
    return phase;
}

/* How much of a mapping whole huge pages can lie in. */
static uint64_t span_of(struct region region)
{
    return excess(region.end - region.start, 2UL * HUGE_PAGE_BYTES);
}

/* Probes places that are spread evenly over the process's large mappings. */
static bool has_sparse_pages(const struct interpreter *process)
{
    const struct region *regions = process->images.ordinary.items;
    const size_t count = process->images.ordinary.count;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += span_of(regions[i]);
    const uint64_t step = total / HUGE_PAGES_PROBED + 1;
    uint64_t next = step / 2;
    int votes = 0;
    for (size_t i = 0; i < count; next -= span_of(regions[i++]))
        for (; next < span_of(regions[i]); next += step)
            votes += huge_page_sparseness(process->fd, regions[i].start + next);
    return votes >= 2;
}

struct request {
    pid_t init, pid;
    bool probes_pages;
    struct growth_mark mark;
};

static void run_request(void *context)
{
    struct request *request = context;
    CLEANUP(interpreter_close) struct interpreter interpreter;
    CLEANUP(python_stack_free) struct python_stack stack = {0};
    CLEANUP(members_free) struct members job = {0};
    struct inner_pid inner;
    interpreter_open(request->pid, &interpreter);
    if (interpreter.match == KNOWN_PYTHON)
        python_read_main_stack(interpreter.python, &stack);
    members_read(request->init, READ_ALL, &job);
    const struct member *member = member_with_pid(&job, request->pid);
    if (!member || !process_inner_pid(request->pid, &inner))
        return;
    const struct python_frame *frame = python_telling_frame(&stack);
    request->mark = (struct growth_mark){
        .pid = request->pid,
        .inner_pid = inner.pid,
        .rank = member->rank,
        .in_worker = member->role == ROLE_WORKER,
        .where = source_line_of(frame ? frame->file : "", frame ? frame->line : 0),
        .phase = frame ? phase_of(&stack) : PHASE_UNSEEN,
        .loop = python_outermost_loop(interpreter.python, &stack),
        .is_sparse = request->probes_pages && has_sparse_pages(&interpreter),
    };
}

bool growth_look(pid_t init, pid_t pid, bool probes_pages, struct growth_mark *mark)
{
    static struct async_kind requests = {.run = run_request, .release = free, .most = 2};
    struct request *request = xcalloc(1, sizeof *request);
    *request = (struct request){.init = init, .pid = pid, .probes_pages = probes_pages};
    struct async *reader = async_run(&requests, request, READ_TIMEOUT_MS);
    *mark = reader ? request->mark : (struct growth_mark){0};
    async_abandon(reader);
    return mark->pid > 0;
}
