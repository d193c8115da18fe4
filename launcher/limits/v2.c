/* cgroup v2. */
#include "limits/group.h"

bool v2_create(struct group *group, enum controller *culprit, struct error *err)
{
    *culprit = first_of(group->controllers);
    return fail(err, "cgroup v2 is not supported");
}

bool v2_apply(const struct group *group, enum limit limit, const struct limit_request *request,
              struct error *err)
{
    (void)group, (void)limit, (void)request;
    return fail(err, "cgroup v2 is not supported");
}

void v2_restore(const struct group *group)
{
    (void)group;
}
