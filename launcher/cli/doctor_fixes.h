/* What would unlock a mechanism that was refused. These are guesses from files and variables, which is why
 * only advice rests on them. */
#pragma once

#include "box/mechanisms.h"

const char *namespace_fix(enum feature feature);
const char *cgroup_fix(enum feature feature);
