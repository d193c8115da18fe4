/* The box's init: PID 1 or a subreaper. It reaps, carries out the supervisor's orders, and tears down. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct init_config {
    pid_t job;   /* its child, and the leader of the job's process group */
    int channel; /* to the supervisor: see protocol.h */
    int signals; /* a signalfd */
    bool owns_namespace;
    int stop_signal;
    int64_t stop_timeout_ms;
};

__attribute__((noreturn)) void init_run(const struct init_config *config);
