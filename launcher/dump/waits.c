#include "dump/waits.h"

#include "base/cleanup.h"

const char *awaited_name(enum awaited awaited)
{
    static const char *const names[AWAITED_COUNT] = {
        [AWAITS_PEERS] = "peers", [AWAITS_DEVICE] = "device", [AWAITS_GRADIENTS] = "gradients",
        [AWAITS_EXIT] = "exit",   [AWAITS_THREAD] = "thread", [AWAITS_FILE_LOCK] = "file-lock",
        [AWAITS_DATA] = "data"};
    return names[awaited];
}

#define COLLECTIVES "*/torch/distributed/distributed_c10d.py"

/* The file and the function are shell patterns. A wait without a name goes by its function's. */
static const struct {
    const char *file, *function;
    enum awaited awaited;
    const char *name;
} waits[] = {
    {COLLECTIVES, "*barrier", AWAITS_PEERS, NULL},
    {COLLECTIVES, "all_*", AWAITS_PEERS, NULL},
    {COLLECTIVES, "broadcast*", AWAITS_PEERS, NULL},
    {COLLECTIVES, "reduce*", AWAITS_PEERS, NULL},
    {COLLECTIVES, "gather*", AWAITS_PEERS, NULL},
    {COLLECTIVES, "scatter*", AWAITS_PEERS, NULL},
    {COLLECTIVES, "send*", AWAITS_PEERS, NULL},
    {COLLECTIVES, "recv*", AWAITS_PEERS, NULL},
    {COLLECTIVES, "*_process_group", AWAITS_PEERS, NULL},
    {COLLECTIVES, "new_group", AWAITS_PEERS, NULL},
    {"*/torch/distributed/utils.py", "_sync_*", AWAITS_PEERS, "DDP's broadcast"},
    {"*/torch/distributed/utils.py", "_verify_param_shape*", AWAITS_PEERS, "DDP's set-up"},
    {"*/torch/nn/parallel/distributed.py", "_distributed_broadcast*", AWAITS_PEERS, "DDP's broadcast"},
    {"*/torch/distributed/elastic/agent/server/api.py", "_rendezvous", AWAITS_PEERS, "the rendezvous"},
    {"*/torch/cuda/*.py", "synchronize", AWAITS_DEVICE, NULL},
    {"*/torch/autograd/__init__.py", "backward", AWAITS_GRADIENTS, NULL},
    {"*/threading.py", "_shutdown", AWAITS_EXIT, "the interpreter's exit"},
    {"*/threading.py", "join", AWAITS_THREAD, NULL},
    {"*/filelock/*.py", "acquire", AWAITS_FILE_LOCK, "filelock"},
    {"*/torch/utils/data/dataloader.py", "_try_get_data", AWAITS_DATA, "the DataLoader"},
};

struct known_wait known_wait_at(const struct python_frame *frame)
{
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        if (python_frame_matches(frame, waits[i].file, waits[i].function))
            return (struct known_wait){waits[i].awaited, waits[i].name ?: frame->function, 0};
    return (struct known_wait){0};
}

/* One wait may use another, so the outermost names it. But the user's code that it calls, such as a hook in a
 * backward pass, is no part of it. */
struct known_wait known_wait_of(const struct python_stack *stack)
{
    struct known_wait found = {0};
    for (size_t depth = 0; stack && depth < stack->count; depth++) {
        const struct python_frame *frame = &stack->items[depth];
        const struct known_wait here = known_wait_at(frame);
        if (here.awaited != AWAITS_UNKNOWN)
            found = (struct known_wait){here.awaited, here.call, depth};
        if (python_code_owner(frame) == CODE_OF_USER)
            break;
    }
    return found;
}

bool is_spinning_library(const char *name)
{
    static const char *const libraries[] = {"libcuda.", "libcudart",   "libnccl",
                                            "librccl",  "libamdhip64", "libhsa-runtime"};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (starts_with(name, libraries[i]))
            return true;
    return false;
}

/* The driver also calls libraries that do real work, such as its compiler. */
const struct native_frame *spinning_call_of(const struct native_stack *stack)
{
    size_t entry = 0; /* counted from 1; with a pointer, clang-tidy sees a null dereference */
    for (size_t i = 0; stack && i < stack->count; i++) {
        const bool spins = is_spinning_library(stack->items[i].library);
        if (!spins && !entry && !stack->items[i].is_plumbing)
            break;
        if (spins)
            entry = i + 1;
    }
    return entry > 0 ? &stack->items[entry - 1] : NULL;
}
