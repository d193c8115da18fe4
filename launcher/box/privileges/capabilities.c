#include "box/privileges/capabilities.h"

#include "base/cleanup.h"

enum { MASK_BITS = 64 };

/* Docker's set; then pinned memory, thread priorities, debuggers, and the counters that profilers read. */
static const uint64_t default_set = DOCKER_CAPABILITIES | CAPABILITY(CAP_IPC_LOCK) |
                                    CAPABILITY(CAP_SYS_NICE) | CAPABILITY(CAP_SYS_PTRACE) |
                                    CAPABILITY(CAP_PERFMON);

static bool refuse_missing(uint64_t missing, struct error *err)
{
    char *name = cap_to_name(__builtin_ctzll(missing));
    fail(err,
         "--cap-add: trainbox does not hold %s itself, so it cannot give it to the job; run as root, or add "
         "it to the container",
         name ? name : "it");
    cap_free(name);
    return false;
}

/* As in Docker: adding a name beats dropping it, and dropping a name beats adding ALL. */
static uint64_t apply_changes(uint64_t set, const struct capability_changes *changes)
{
    const uint64_t start = changes->add_all ? UINT64_MAX : changes->drop_all ? 0 : set;
    return (start & ~changes->dropped) | changes->added;
}

bool capabilities_plan(const struct capability_changes *changes, uint64_t held, bool caller_is_root,
                       bool job_is_root, struct capability_plan *plan, struct error *err)
{
    if (changes->added & ~held)
        return refuse_missing(changes->added & ~held, err);
    plan->kept = apply_changes(default_set, changes) & held;
    plan->asked = apply_changes(0, changes) & held;
    plan->ambient = job_is_root ? 0 : caller_is_root ? plan->asked : plan->kept;
    /* For an ordinary user the bounding set stays full, so that sudo works in the job, unless --cap-drop cuts
     * it. */
    plan->bounding = caller_is_root ? plan->kept : apply_changes(UINT64_MAX, changes);
    return true;
}

static void free_state(cap_t *state)
{
    cap_free(*state);
}

bool capabilities_held(uint64_t *held, struct error *err)
{
    CLEANUP(free_state) cap_t state = cap_get_proc();
    *held = 0;
    if (!state)
        return fail_errno(err, "cannot read the capabilities");
    for (cap_value_t number = 0; number < MASK_BITS; number++) {
        cap_flag_value_t value = CAP_CLEAR;
        if (cap_get_flag(state, number, CAP_PERMITTED, &value) == 0 && value == CAP_SET)
            *held |= CAPABILITY(number);
    }
    return true;
}

/* prctl() gives EINVAL past the last capability that this kernel has. cap_max_bits() is not used, because it
 * would take any other failure for that end too. */
bool capabilities_bound(uint64_t bounding)
{
    for (cap_value_t number = 0; number < MASK_BITS; number++) {
        if (bounding & CAPABILITY(number) || cap_drop_bound(number) == 0)
            continue;
        const int is_set = cap_get_bound(number);
        if (is_set != 0)
            return is_set < 0 && errno == EINVAL;
    }
    return true;
}

static void raise_flags(cap_t state, cap_flag_t flag, uint64_t mask)
{
    for (cap_value_t number = 0; number < MASK_BITS; number++)
        if (mask & CAPABILITY(number))
            cap_set_flag(state, flag, 1, &number, CAP_SET);
}

bool capabilities_set(uint64_t held, uint64_t ambient, struct error *err)
{
    CLEANUP(free_state) cap_t state = cap_init();
    raise_flags(state, CAP_PERMITTED, held);
    raise_flags(state, CAP_EFFECTIVE, held);
    raise_flags(state, CAP_INHERITABLE, ambient);
    if (cap_set_proc(state) != 0)
        return fail_errno(err, "cannot drop capabilities");
    for (cap_value_t number = 0; number < MASK_BITS; number++)
        if (ambient & CAPABILITY(number) && cap_set_ambient(number, CAP_SET) != 0)
            return fail_errno(err, "cannot pass capabilities on to a job that is not root");
    return true;
}
