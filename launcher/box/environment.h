/* The job's environment. */
#pragma once

#include "box/box.h"

/* In the job: turns the caller's environment into the job's. */
bool environment_apply(const struct box_request *request, const struct plan *plan, struct error *err);
