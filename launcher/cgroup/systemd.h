/* Getting along with systemd and Slurm on cgroup v2, where each group has one manager. */
#pragma once

#include "cgroup/place.h"

/* Fails if the group is a job of systemd's or Slurm's that was not handed over. */
bool check_delegated(const struct place *place, struct error *err);

/* Whether the group is a login session's or a terminal's, which trainbox may exchange for a scope. */
bool wants_scope(const struct place *place);
/* Has systemd move this process into a new delegated scope. Refuses if that would leave a limit behind, or
 * end the job at logout. */
bool enter_scope(const struct place *place, struct error *err);
bool is_own_scope(const struct place *place);
