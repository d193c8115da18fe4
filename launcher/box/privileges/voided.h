/* What a user namespace would cost the job.
 *
 * In one, a process seems to hold its capabilities, but they count only for what that namespace owns. Locked
 * memory, priorities, devices and the host's network are not among those things. */
#pragma once

#include "plan/host.h"

/* `job` is the set that the job would hold without a user namespace. */
struct voided_capabilities voided_find(uint64_t job, const struct settings *settings);
