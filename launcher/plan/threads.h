/* The size of the libraries' thread pools, for --threads. Pure, like the rest of the plan. */
#pragma once

#include "plan/host.h"

/* 0 leaves the pools alone. */
uint32_t threads_decide(const struct settings *settings, const struct host *host);
