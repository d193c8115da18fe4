/* What the parts of plan_decide() share. */
#pragma once

#include "plan/plan.h"

struct planner {
    const struct settings *settings;
    const struct host *host;
    struct plan *plan;
    struct error *err;
};

/* A request that is met in a weaker way gets one line, unless --strict forbids it. */
bool weaken(const struct planner *planner, const char *format, ...) PRINTF_LIKE(2);
/* Why the box cannot have namespaces, or NULL if it may. */
const char *namespace_refusal(const struct planner *planner);

bool decide_shm(const struct planner *planner);
bool decide_limits(const struct planner *planner);
