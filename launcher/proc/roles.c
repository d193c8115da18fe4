#include "proc/roles.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/format.h"
#include "base/text.h"

#include <signal.h>
#include <sys/param.h>

/* Importing any framework takes more memory than this, and no filter of text does. */
#define LARGEST_FILTER (64 * MIB)

/* A summary of a process and all its descendants. */
struct branch {
    uint64_t largest; /* resident size of one process */
    bool has_python, has_handler;
    bool has_ranks; /* some descendant has another rank than its parent */
};

struct tree {
    struct member *first, *end;
    struct branch *branches; /* one for each member */
    int signal;
};

static struct branch *branch_of(const struct tree *tree, const struct member *member)
{
    return &tree->branches[member - tree->first];
}

static bool is_python(const struct member *member)
{
    return member->program >= PROGRAM_PYTHON;
}

static bool has_handler(const struct member *member)
{
    return member->handler == HANDLER_PRESENT;
}

static bool has_own_rank(const struct member *member)
{
    return member->parent && member->rank != NO_RANK && member->rank != member->parent->rank;
}

static void link_and_summarise(const struct tree *tree)
{
    struct member *items = tree->first;
    for (struct member *member = tree->first; member < tree->end; member++) {
        member->parent = NULL;
        for (struct member *other = items; other < member && !member->parent; other++)
            if (other->process.pid == member->process.parent)
                member->parent = other;
    }
    for (size_t i = (size_t)(tree->end - tree->first); i-- > 0;) {
        struct branch *own = &tree->branches[i];
        own->largest = MAX(own->largest, process_resident_bytes(&items[i].process));
        own->has_python |= is_python(&items[i]);
        own->has_handler |= has_handler(&items[i]);
        if (!items[i].parent)
            continue;
        struct branch *above = branch_of(tree, items[i].parent);
        above->largest = MAX(above->largest, own->largest);
        above->has_python |= own->has_python;
        above->has_handler |= own->has_handler;
        above->has_ranks |= own->has_ranks || has_own_rank(&items[i]);
    }
}

/* Sums up the commands that come before `reader` in its pipeline. */
static struct branch upstream_of(const struct tree *tree, const struct member *reader)
{
    struct branch upstream = {0};
    uint64_t pipe = reader->input;
    for (size_t stages = 0; pipe && stages < (size_t)(tree->end - tree->first); stages++) {
        uint64_t earlier = 0;
        for (struct member *writer = tree->first; writer < tree->end; writer++) {
            if (writer->output != pipe && writer->errors != pipe)
                continue;
            upstream.largest = MAX(upstream.largest, branch_of(tree, writer)->largest);
            upstream.has_handler |= has_handler(writer);
            if (writer->input && writer->input != pipe)
                earlier = writer->input;
        }
        pipe = earlier;
    }
    return upstream;
}

/* Tells the `tee` of `train | tee log` from the `train` of `feed | train`. A filter is small and has no
 * handler. If it is not clearly smaller than what feeds it, a handler there shows who the trainer is. */
static bool is_filter(const struct tree *tree, const struct member *member)
{
    const struct member *parent = member->parent;
    const struct branch *own = branch_of(tree, member);
    const bool heads_stage = !parent || (parent->program == PROGRAM_SHELL && parent->input != member->input);
    if (!member->input || !heads_stage || own->has_handler || own->largest > LARGEST_FILTER)
        return false;
    const struct branch upstream = upstream_of(tree, member);
    return upstream.largest == 0 || own->largest < upstream.largest / 2 ||
           (upstream.has_handler && own->largest < upstream.largest * 2);
}

static bool is_service(const struct member *member)
{
    return !member->is_fork &&
           (member->program == PROGRAM_FORK_SERVER || member->program == PROGRAM_RESOURCE_TRACKER);
}

/* The process on whose behalf this one was forked or spawned, or NULL if it is a program of its own. */
static const struct member *owner_of(const struct member *member)
{
    if (!member->parent || member->program == PROGRAM_SHELL ||
        !(member->is_fork || member->program == PROGRAM_SPAWNED))
        return NULL;
    return is_service(member->parent) ? member->parent->parent : member->parent;
}

/* torch.multiprocessing.spawn() starts its trainers just as a DataLoader starts its workers. A trainer shows
 * by its parent's stack, by joining a process group, or by installing a handler of its own. PyTorch's workers
 * do that for SIGTERM.
 */
static bool works_alone(const struct tree *tree, const struct member *child, const struct member *owner)
{
    return owner->spawns_ranks || child->in_collective ||
           (has_handler(child) && owner->handler == HANDLER_NONE && tree->signal != SIGTERM);
}

/* Whether `child`, another program, holds the real work, or is only something that `parent` uses. */
static bool holds_the_work(const struct tree *tree, const struct member *parent, const struct member *child)
{
    const struct branch *branch = branch_of(tree, child);
    const uint64_t size = process_resident_bytes(&parent->process);
    if (has_own_rank(child) || branch->has_ranks || (branch->has_python && !is_python(parent)))
        return true;
    /* Otherwise the larger is the trainer. Having the handler counts as much as being twice as large. */
    if (has_handler(parent))
        return branch->has_handler ? branch->largest > size / 2 : branch->largest > size * 2;
    return branch->has_handler || branch->largest > size;
}

/* Lightning's first rank starts the others by running its own script again, with ranks above its own. */
static bool starts_its_peers(const struct tree *tree, const struct member *parent)
{
    bool has_peer = false;
    for (struct member *child = tree->first; child < tree->end; child++) {
        if (child->parent != parent || owner_of(child) || !equal(child->script, parent->script))
            continue;
        if (child->rank == MAX(parent->rank, 0))
            return false;
        has_peer |= has_own_rank(child);
    }
    return has_peer && is_python(parent);
}

static bool is_launcher(const struct tree *tree, const struct member *member)
{
    if (member->program == PROGRAM_SHELL)
        return true;
    if (member->in_collective || starts_its_peers(tree, member))
        return false;
    bool starts_trainer = false, spawns_trainer = false, has_worker = false;
    for (struct member *child = tree->first; child < tree->end; child++) {
        if (owner_of(child) == member)
            *(works_alone(tree, child, member) ? &spawns_trainer : &has_worker) = true;
        else if (child->parent == member && !is_service(child))
            starts_trainer |= holds_the_work(tree, member, child);
    }
    return starts_trainer || (spawns_trainer && !has_worker);
}

static enum role find_role(const struct tree *tree, const struct member *member)
{
    const struct member *owner = owner_of(member);
    const struct member *above = owner ?: member->parent;
    if (is_service(member) || (above && above->role == ROLE_HELPER) || is_filter(tree, member))
        return ROLE_HELPER;
    if (owner && !works_alone(tree, member, owner))
        return ROLE_WORKER;
    if (!owner && above && above->role != ROLE_LAUNCHER && !has_own_rank(member))
        return ROLE_HELPER;
    return is_launcher(tree, member) ? ROLE_LAUNCHER : ROLE_TRAINER;
}

void roles_assign(struct members *job)
{
    if (job->count == 0)
        return;
    cleanup_free struct branch *branches = xcalloc(job->count, sizeof *branches);
    const struct tree tree = {job->items, job->items + job->count, branches, job->signal};
    link_and_summarise(&tree);
    for (struct member *member = tree.first; member < tree.end; member++)
        member->role = find_role(&tree, member);
    for (struct member *member = tree.first; member < tree.end; member++) {
        const struct member *owner = owner_of(member);
        if (member->role == ROLE_WORKER && owner)
            member->rank = owner->rank;
        else if (member->role == ROLE_TRAINER && member->rank == NO_RANK && starts_its_peers(&tree, member))
            member->rank = 0;
    }
}

bool member_starts_ranks(const struct members *job, const struct member *member)
{
    bool starts_ranks = member->spawns_ranks;
    for (const struct member *child = member + 1; child < job->items + job->count; child++)
        starts_ranks |= child->parent == member && has_own_rank(child);
    return starts_ranks && member->role == ROLE_LAUNCHER;
}

const char *role_name(enum role role)
{
    static const char *const names[] = {[ROLE_LAUNCHER] = "launcher",
                                        [ROLE_TRAINER] = "trainer",
                                        [ROLE_WORKER] = "worker",
                                        [ROLE_HELPER] = "helper"};
    return names[role];
}
