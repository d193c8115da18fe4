/* What the monitor's threads share with the supervisor's main thread. Private to monitor/. */
#pragma once

#include "base/thread.h"
#include "monitor/disks.h"
#include "monitor/error_watch.h"
#include "monitor/monitor.h"
#include "monitor/shm_tracker.h"
#include "monitor/viewer.h"
#include "monitor/watchdog.h"
#include "proc/roles.h"
#include "verdict/gather.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MOST_VIEWERS = 8 };

enum monitor_thread {
    SAMPLER,
    WATCHDOG,
    STALL_WATCH,
    PROFILER,
    SHORTAGE_WATCH,
    GPU_WATCH,
    CHECKPOINTER,
    THREAD_COUNT
};

struct monitor {
    /* Constant while a thread runs. These are copies, so an abandoned thread may still read them. But of what
     * `settings` points to, only `heartbeat` is copied: follow its other pointers only with the lock held. */
    struct settings settings;
    pid_t init, main;
    int64_t started_at, timeout_at;
    uint64_t memory_limit, pids_limit;  /* for the watchdog */
    int stop_event, request_event;      /* eventfds: to all threads, and from them */
    int checkpoint_event, viewer_event; /* eventfds: to the checkpoint thread, and to the profiler */

    /* Only the main thread uses these two. */
    struct async *threads[THREAD_COUNT]; /* NULL until started */
    bool checkpoint_is_due;              /* a request waits for its thread to start */

    atomic_int references; /* the supervisor's, and one for each thread */
    _Atomic enum end_reason end_request;
    atomic_bool checkpoint_request, checkpoint_may_guess, silenced, wants_measurement;

    /* Guards the rest. It is never held across anything that can block. */
    pthread_mutex_t lock;
    bool stopped;
    struct monitor_config borrowed;
    struct gatherer gatherer;
    bool forecast_printed, checkpoint_asked;
    struct shm_tracker shm;
    struct error_watch errors;
    struct disks disks; /* as of the last look */
    int kernel_log;     /* see gpu/xid.h */
    struct meter meter; /* as of the watchdog's last measurement */
    struct tally tally;
    double longest_earlier_seconds;          /* of the attempts' tallies */
    struct remedies remedies;                /* constant once the profiler has begun */
    struct viewer new_viewers[MOST_VIEWERS]; /* for the profiler to take over */
    size_t new_viewer_count;
};

/* Takes the lock and returns true, unless monitor_finish() has been called. The thread must then end. */
bool monitor_lock(struct monitor *monitor);
void monitor_unlock(struct monitor *monitor);

int64_t monitor_age_ms(const struct monitor *monitor);
/* Sleeps until `deadline`. Returns false at once if monitor_finish() is called. */
bool monitor_sleep(const struct monitor *monitor, int64_t deadline);
void monitor_ask_end(struct monitor *monitor, enum end_reason reason);
void monitor_ask_checkpoint(struct monitor *monitor);

/* With the lock held. */
uint64_t monitor_brokered(const struct monitor *monitor);
void monitor_read_counters(const struct monitor *monitor, struct counters *counters);
void monitor_read_xids(struct monitor *monitor);
/* The report gets the split of the longest attempt, so that a last one that dies at once loses nothing. */
void monitor_summarise_time(struct monitor *monitor);
/* -1 without the hook. */
int monitor_hook_pipe(const struct monitor *monitor);

/* The threads. Each takes the monitor. */
void sampler_run(void *monitor);
void stalls_run(void *argument);
void watchdog_run(void *argument);
void checkpoint_run(void *argument);
void shortages_run(void *argument);
void gpus_run(void *argument);
void profiler_run(void *argument);

/* The profiler's mean time between samples, and between readings of who is who, if each takes `cost_us` of
 * CPU time. `age_ms` counts from the end of start-up. */
int64_t profiler_interval_us(int64_t age_ms, int64_t cost_us, bool is_watched);
int64_t profiler_refresh_ms(int64_t age_ms, int64_t cost_us, bool is_watched);

/* Once the threads are stopped. The first fills in the evidence's `error` and `context`, and calls the second
 * for its `disk`. */
void failure_read(struct monitor *monitor, const struct ending *ending);
void shortages_last_look(struct monitor *monitor, int64_t at_ms, bool says_full);

/* How long to wait after a survey of the GPUs that took `cost_us` of CPU time. */
int64_t gpu_interval_ms(int64_t watched_ms, int64_t cost_us, int64_t stall_ms);

/* Only mpirun can signal the ranks on other nodes. Returns it if this trainer has such peers, and if every
 * rank here has a handler, since mpirun signals them all. Otherwise NULL. */
const struct member *checkpoint_mpi_launcher(const struct members *job, const struct member *trainer);

/* Without the lock. They may block on stderr. */
void warn_of_memory(struct monitor *monitor);
/* Returns whether there was reason to. */
bool warn_of_disk(struct monitor *monitor, const struct disk *disk);
/* Of the stall in the evidence. A `doubt` keeps --on-stall kill from acting. */
void warn_of_stall(struct monitor *monitor, const char *doubt);

/* sample.c */

struct sample_source {
    pid_t init, main;
    struct meter meter;
    uint64_t brokered;
};

/* Fills in the rest of a sample that has its time and counters. It may block on a wedged process. */
void sample_processes(const struct sample_source *source, struct sample *sample);
void sample_free(struct sample *sample);

/* How long to wait after a sample that took `cost_us` of CPU time. */
int64_t sample_interval_ms(int64_t age_ms, int64_t cost_us);
