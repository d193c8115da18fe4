/* What a job has left in a /dev/shm that outlives it. */
#pragma once

#include "verdict/evidence.h"

struct leftovers leftovers_find(const struct shm_folder *folder, uint64_t used_at_start);
