/* What stands out in a process tree. Shared by the files of this folder alone. */
#pragma once

#include "dump/dump.h"
#include "dump/snapshot.h"

/* Looks at one live process and its children. It is called for the main process first. */
void findings_add(const struct process *process, const struct snapshot *snapshot, struct processes children,
                  struct tree_description *description);
