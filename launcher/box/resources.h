/* The limits that a process sets on itself. */
#pragma once

#include "base/error.h"
#include "settings/settings.h"

/* --ulimit, and its defaults for the resources that it does not name. */
bool resources_set_ulimits(const struct settings *settings, struct error *err);

/* `list` is in the kernel's syntax: "0-3,8". */
bool resources_set_affinity(const char *list, struct error *err);

/* Also where the host's mode is `always`. It lasts across fork and exec. */
bool resources_deny_huge_pages(struct error *err);
