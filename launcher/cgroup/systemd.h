/* On cgroup v2 each group has one manager. This keeps trainbox out of groups that systemd or Slurm manages,
 * and asks systemd for one that is delegated to us. */
#pragma once

#include "cgroup/place.h"

/* Fails if the group belongs to a systemd unit or a Slurm job, and was not delegated. */
bool check_delegated(const struct place *place, struct error *err);

/* Whether the group is a login session's or a terminal's, which trainbox may exchange for a scope. */
bool wants_scope(const struct place *place);
/* Has systemd move this process into a new delegated scope. Refuses if that would leave a limit behind, or
 * end the job at logout. */
bool enter_scope(const struct place *place, struct error *err);
bool is_own_scope(const struct place *place);
