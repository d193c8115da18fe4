/* The capabilities that one thread holds. A set of them has bit N for number N. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>

#define MAY_TRACE_ANY ((uint64_t)1 << CAP_SYS_PTRACE)

/* Gives up all other capabilities, and puts the rest into effect. */
bool thread_keep_capabilities(uint64_t wanted);
/* What an ordinary program would hold if this thread executed it. */
uint64_t thread_capabilities_after_exec(void);
