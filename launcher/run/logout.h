/* A detached run outlives its terminal, but systemd may still end it when its user logs out. */
#pragma once

#include <sys/types.h>

void warn_if_logout_ends(pid_t supervisor);
