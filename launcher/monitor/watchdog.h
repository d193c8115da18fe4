/* Enforces --memory and --pids-limit from user space, where no cgroup can be made.
 *
 * Measuring a job is expensive. But the job cannot grow unless the whole machine's use grows too, and that is
 * cheap to read. So the watchdog polls the machine's totals, and measures the job only when those have risen
 * by as much as the job had left. */
#pragma once

#include "proc/footprint.h"

/* The limit for a job whose memory is measured but not limited. */
#define MEASURE_ONLY (UINT64_MAX / 2)

enum breach { BREACH_NONE, BREACH_MEMORY, BREACH_PIDS };

struct budget {
    uint64_t limit;          /* 0 for none */
    uint64_t used;           /* when last measured */
    uint64_t machine_lowest; /* the machine's lowest total since that measurement */
    int64_t measure_at;      /* measure then in any case: another job's shrinking can hide growth */
};

struct monitor;

struct watchdog {
    struct monitor *monitor; /* to reach the broker */
    pid_t init;
    struct budget memory, pids;
    struct meter meter;
    int64_t check_at;
    int64_t refresh_allowed_at; /* earliest optional measurement; keeps those under 1% of a CPU */
};

/* Checks the descendants of `init`, and sets `check_at`. `brokered` is the broker's last count. It may block,
 * as meter_measure() does. */
enum breach watchdog_check(struct watchdog *watchdog, uint64_t brokered);
