#include "timing/activity.h"

#include "base/cleanup.h"
#include "dump/waits.h"

#include <sys/param.h>

const char *part_name(enum part part)
{
    static const char *const names[] = {[PART_DATA] = "data",
                                        [PART_PEERS] = "peers",
                                        [PART_CHECKPOINT] = "checkpoint",
                                        [PART_COMPUTE] = "compute",
                                        [PART_OTHER] = "other"};
    return names[part];
}

enum part part_of(enum activity activity)
{
    if (activity >= ACTIVITY_LOADING && activity <= ACTIVITY_STARTING_WORKERS)
        return PART_DATA;
    return activity == ACTIVITY_PEERS       ? PART_PEERS
           : activity == ACTIVITY_SAVING    ? PART_CHECKPOINT
           : activity == ACTIVITY_COMPUTING ? PART_COMPUTE
                                            : PART_OTHER;
}

#define DATALOADER "*/torch/utils/data/dataloader.py"

/* The file and the function are shell patterns. Collectives and other waits are in dump/waits.c. */
static const struct {
    const char *file, *function;
    enum activity activity;
} calls[] = {
    {"<frozen importlib._bootstrap>", "_find_and_load", ACTIVITY_IMPORTING},

    {DATALOADER, "_get_iterator", ACTIVITY_STARTING_WORKERS},
    {DATALOADER, "_shutdown_workers", ACTIVITY_STARTING_WORKERS},
    {DATALOADER, "__iter__", ACTIVITY_LOADING},
    {DATALOADER, "__next__", ACTIVITY_LOADING},
    {"*/torch/utils/data/_utils/fetch.py", "fetch", ACTIVITY_LOADING},
    {"*/torch/utils/data/_utils/collate.py", "collate_tensor_fn", ACTIVITY_SHARING},
    {"*/torch/multiprocessing/reductions.py", "reduce_storage", ACTIVITY_SHARING},
    {"*/tensorflow/python/data/ops/iterator_ops.py", "_next_internal", ACTIVITY_AWAITING_TF_DATA},
    {"*/multiprocessing/queues.py", "get", ACTIVITY_IDLE},
    {"*/multiprocessing/queues.py", "put", ACTIVITY_IDLE},
    {"*/multiprocessing/synchronize.py", "is_set", ACTIVITY_IDLE},

    {"*/torch/serialization.py", "save", ACTIVITY_SAVING},
    {"*/torch/distributed/checkpoint/state_dict_saver.py", "save*", ACTIVITY_SAVING},
    {"*/torch/distributed/checkpoint/state_dict_saver.py", "async_save", ACTIVITY_SAVING},
    {"*/safetensors/*.py", "save*", ACTIVITY_SAVING},
    {"*lightning/*trainer/trainer.py", "save_checkpoint", ACTIVITY_SAVING},
    {"*/transformers/trainer.py", "_save_checkpoint", ACTIVITY_SAVING},
    {"*/transformers/*.py", "save_pretrained", ACTIVITY_SAVING},
    {"*/accelerate/accelerator.py", "save_state", ACTIVITY_SAVING},
    {"*/tensorflow/python/checkpoint/checkpoint*.py", "save", ACTIVITY_SAVING},
    {"*/keras/*/saving_api.py", "save_*", ACTIVITY_SAVING},

    {"*/torch/nn/modules/module.py", "_call_impl", ACTIVITY_COMPUTING},
    {"*/torch/optim/*.py", "step", ACTIVITY_COMPUTING},
    {"*/tensorflow/python/eager/polymorphic_function/*.py", "__call__", ACTIVITY_COMPUTING},
    {"*/tensorflow/python/eager/backprop.py", "gradient", ACTIVITY_COMPUTING},
    {"*/jax/_src/*.py", "block_until_ready", ACTIVITY_COMPUTING},
    {"*/jax/_src/array.py", "_value", ACTIVITY_COMPUTING},

    {"*/logging/__init__.py", "_log", ACTIVITY_OTHER},
    {"*/tqdm/std.py", "refresh", ACTIVITY_OTHER},
};

static enum activity activity_at(const struct python_frame *frame)
{
    static const enum activity waits[AWAITED_COUNT] = {[AWAITS_PEERS] = ACTIVITY_PEERS,
                                                       [AWAITS_DEVICE] = ACTIVITY_COMPUTING,
                                                       [AWAITS_GRADIENTS] = ACTIVITY_BACKWARD,
                                                       [AWAITS_DATA] = ACTIVITY_AWAITING_WORKERS};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (python_frame_matches(frame, calls[i].file, calls[i].function))
            return calls[i].activity;
    return waits[known_wait_at(frame).awaited];
}

struct python_stack own_frames(const struct python_stack *stack)
{
    struct python_stack own = {.items = stack->items};
    while (own.count < stack->count &&
           !python_frame_matches(&own.items[own.count], "*/multiprocessing/process.py", "_bootstrap"))
        own.count++;
    return own;
}

enum activity activity_in(const struct python_stack *stack)
{
    enum activity found = ACTIVITY_UNKNOWN;
    for (size_t i = 0; i < stack->count; i++) {
        const enum activity here = activity_at(&stack->items[i]);
        found = MAX(found, here);
    }
    return found;
}

enum activity activity_settle(enum activity known, struct situation situation)
{
    if (known == ACTIVITY_SHARING && !(situation.is_worker && situation.shares_much))
        known = ACTIVITY_LOADING;
    if (known == ACTIVITY_LOADING && !situation.is_running)
        return ACTIVITY_LOADING_BLOCKED;
    /* On a CPU the thread does the backward pass itself, and sleeps only for DDP's gradients. On a GPU it
     * always sleeps, while another thread does the work. */
    if (known == ACTIVITY_BACKWARD)
        return !situation.is_running && situation.has_peers && !situation.has_gpu ? ACTIVITY_PEERS
                                                                                  : ACTIVITY_COMPUTING;
    /* A wait for the GPU, as in loss.item(), has no frame of its own. But it spins. */
    if (known == ACTIVITY_UNKNOWN)
        return situation.is_running && !situation.is_worker ? ACTIVITY_COMPUTING : ACTIVITY_OTHER;
    return known == ACTIVITY_IDLE && !situation.is_worker ? ACTIVITY_OTHER : known;
}
