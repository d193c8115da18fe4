/* What the watcher's two threads share with the supervisor. */
#pragma once

#include "monitor/monitor.h"
#include "monitor/shm_tracker.h"
#include "monitor/watchdog.h"
#include "verdict/gather.h"

#include <pthread.h>
#include <stdatomic.h>

struct watcher_thread {
    pthread_t id;
    bool started;
};

struct watcher {
    /* Constant while a thread runs. They are copies, which a thread that was left behind may still read. */
    struct settings settings;
    pid_t init, main;
    int64_t started_at;
    uint64_t memory_limit, pids_limit; /* for the watchdog */
    int dismissal, doorbell;           /* eventfds: to the threads, and from them */

    struct watcher_thread sampler, watchdog;
    _Atomic enum end_reason end_request;
    atomic_bool checkpoint_request, hushed, wants_measurement;

    /* Guards the rest. It is never held across anything that can block. */
    pthread_mutex_t lock;
    bool dismissed;
    struct watch_request borrowed;
    struct observer observer;
    bool forecast_told, checkpoint_sent;
    struct shm_watch shm;
    struct meter meter; /* as of the watchdog's last measurement */
};

/* Takes the lock, unless the thread has been dismissed. */
bool watcher_enter(struct watcher *watcher);
void watcher_leave(struct watcher *watcher);

int64_t watcher_age_ms(const struct watcher *watcher);
void watcher_ask_end(struct watcher *watcher, enum end_reason reason);
void watcher_ask_checkpoint(struct watcher *watcher);

/* With the lock held. */
uint64_t watcher_brokered(const struct watcher *watcher);
void watcher_read_counters(const struct watcher *watcher, struct counters *counters);

void *sampler_run(void *watcher);
void *watchdog_run(void *argument);

/* For the sampler, without the lock. They may block, on stderr or on a wedged process. */
void warn_of_memory(struct watcher *watcher);
void warn_of_stall(struct watcher *watcher, int64_t since_ms, int64_t at_ms);

/* sample.c */

struct sample_source {
    pid_t init, main;
    struct meter meter;
    uint64_t brokered;
};

/* Fills in the rest of a sample that has its time and counters. It may block on a wedged process. */
void sample_processes(const struct sample_source *source, struct sample *sample);
void sample_free(struct sample *sample);

/* `limit` is 0 if the process is gone or may not be asked. */
struct open_files open_files_read(const struct process *process);

/* How long to wait after a sample that took `cost_us` of CPU time. */
int64_t sample_interval_ms(int64_t age_ms, int64_t cost_us, int64_t stall_ms);
