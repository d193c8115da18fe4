#include "settings/request.h"

#include "base/cleanup.h"

#include <assert.h>
#include <string.h>

const char *request_keep(struct request *request, const char *text)
{
    strings_add(&request->storage, text);
    return request->storage.items[request->storage.count - 1];
}

static bool comes_after(const struct assignment *a, const struct assignment *b)
{
    return layer_of(a) != layer_of(b) ? layer_of(a) > layer_of(b) : a->option > b->option;
}

/* Keeps the assignments sorted from the weakest to the strongest, and equals in the order written. */
static void insert_sorted(struct request *request, struct assignment assignment)
{
    LIST_APPEND(&request->assignments, assignment);
    struct assignment *slot = &request->assignments.items[request->assignments.count - 1];
    for (; slot > request->assignments.items && comes_after(&slot[-1], &assignment); slot--)
        slot[0] = slot[-1];
    *slot = assignment;
}

void request_add(struct request *request, struct assignment assignment)
{
    cleanup_free char *copy = xstrdup(assignment.value);
    assignment.origin = request_keep(request, assignment.origin);
    /* Stop at one past the limit: that bounds the work, and request_resolve() reports the excess. */
    for (char *rest = copy; rest && request->assignments.count <= MOST_VALUES;) {
        assignment.value =
            request_keep(request, strsep(&rest, assignment.option->comma_separated ? "," : ""));
        insert_sorted(request, assignment);
        if (rest)
            rest += strspn(rest, " ");
    }
}

const struct assignment *request_winner(const struct request *request, const char *name)
{
    const struct run_option *option = option_named(name);
    assert(option);
    for (size_t i = request->assignments.count; i-- > 0;)
        if (request->assignments.items[i].option == option)
            return &request->assignments.items[i];
    return NULL;
}

bool request_uses(const struct request *request, const struct assignment *assignment)
{
    const struct run_option *option = assignment->option;
    if (option->repeatable)
        return true;
    if (option->also_sets && layer_of(request_winner(request, option->also_sets)) > layer_of(assignment))
        return false;
    return assignment == request_winner(request, option->name);
}

void request_free(struct request *request)
{
    free(request->assignments.items);
    strings_free(&request->command);
    strings_free(&request->warnings);
    strings_free(&request->storage);
    *request = (struct request){0};
}

bool fail_at(struct error *err, const struct assignment *assignment)
{
    if (assignment->source.layer >= LAYER_VARIABLES)
        return fail_within(err, "%s", assignment->origin);
    return fail_within(err, "%s: %s", assignment->origin, assignment->option->name);
}
