/* A box that cannot be found by name, for as long as no registry is linked in. */
#include "watch/registry.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define WEAK __attribute__((weak))

static char box_name[BOX_NAME_MAX + 1] = "box";

WEAK struct registry *registry_add(const char *name, const struct strings *command, struct error *err)
{
    return (struct registry *)box_name;
}
WEAK const char *registry_name(const struct registry *registry)
{
    return box_name;
}
WEAK int registry_fd(const struct registry *registry)
{
    return -1;
}
WEAK bool registry_answer(struct registry *registry, pid_t init)
{
    return false;
}
WEAK void registry_remove(struct registry *registry)
{
}
