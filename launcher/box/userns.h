/* The id maps of a user namespace, in which every id keeps its number. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* In the supervisor, for the new namespace of its child. */
bool userns_map_ids(pid_t child, struct error *err);
