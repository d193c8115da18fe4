#include "proc/job.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

/* The index of trainbox-parent among init's children, which start `tree`; tree->count if there is none. */
static size_t find_job_parent(pid_t init, const struct processes *tree)
{
    for (size_t i = 0; i < tree->count && tree->items[i].parent == init; i++)
        if (equal(tree->items[i].name, JOB_PARENT_NAME))
            return i;
    return tree->count;
}

/* In a breadth-first list, the children of item i are the items from starts[i] up to starts[i + 1]. Those of
 * `init` are the items before starts[0]. The caller frees the result. */
static size_t *find_child_starts(pid_t init, const struct processes *tree)
{
    size_t *starts = xcalloc(tree->count + 1, sizeof *starts);
    for (size_t i = 0, next = 0; i <= tree->count; i++) {
        const pid_t previous = i == 0 ? init : tree->items[i - 1].pid;
        while (next < tree->count && tree->items[next].parent == previous)
            next++;
        starts[i] = next;
    }
    return starts;
}

/* Appends `tree` as it would be if the children of trainbox-parent were init's. That lifts their whole
 * subtrees by one level, so the breadth-first order has to be made again. */
static void append_without_job_parent(pid_t init, const struct processes *tree, struct processes *list)
{
    const size_t job_parent = find_job_parent(init, tree);
    cleanup_free size_t *starts = find_child_starts(init, tree);
    cleanup_free size_t *queue = xcalloc(tree->count + 1, sizeof *queue);
    size_t queued = 0;
    if (job_parent < tree->count)
        for (size_t i = starts[job_parent]; i < starts[job_parent + 1]; i++)
            queue[queued++] = i;
    for (size_t i = 0; i < starts[0]; i++)
        if (i != job_parent)
            queue[queued++] = i;

    const size_t topmost = queued;
    for (size_t next = 0; next < queued; next++) {
        const size_t at = queue[next];
        struct process process = tree->items[at];
        if (next < topmost)
            process.parent = init;
        LIST_APPEND(list, process);
        for (size_t child = starts[at]; child < starts[at + 1]; child++)
            queue[queued++] = child;
    }
}

void job_processes(pid_t init, struct processes *list)
{
    CLEANUP(processes_free) struct processes tree = {0};
    process_descendants(init, &tree);
    append_without_job_parent(init, &tree, list);
}

void job_topmost(pid_t init, struct processes *list)
{
    CLEANUP(processes_free) struct processes tree = {0};
    process_children(init, &tree);
    const size_t job_parent = find_job_parent(init, &tree);
    if (job_parent < tree.count)
        process_children(tree.items[job_parent].pid, &tree);
    append_without_job_parent(init, &tree, list);
}
