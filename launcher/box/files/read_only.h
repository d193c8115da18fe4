/* --read-only: the host's files, disks and kernel settings cannot be written, even by uid 0. */
#pragma once

#include "base/error.h"

/* With `private_tmp`, /tmp becomes a tmpfs that keeps the job's program and working folder in view. */
bool read_only_apply(const char *program, const char *folder, bool private_tmp, struct error *err);
