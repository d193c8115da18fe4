/* Keeping a run's record in the history up to date, and giving `trainbox report` the same.
 *
 * A home folder can hang in a way that no signal ends, and a process cannot exit while one of its threads
 * hangs so. Each record is therefore written by a child, from its own copy of the report. It holds none of
 * our descriptors, and nobody waits for it while the job runs. */
#pragma once

#include "monitor/monitor.h"

/* The caller sets the first two fields, `writer` to -1 and the rest to 0. */
struct recorder {
    struct report *report;
    bool keeps_history;

    int64_t look_at; /* when to call recorder_look() */
    int64_t began_at, saved_at;
    struct outlook saved; /* as of the last record */
    int writer;           /* a pipe that ends when the last writer does */
    pid_t writer_pid;
};

/* As each attempt's job starts. The first look comes after `delay_ms`, so a brief job is recorded only once.
 */
void recorder_start(struct recorder *recorder, int64_t delay_ms);
/* Refreshes the record if that is due. `monitor` is NULL between attempts. */
void recorder_look(struct recorder *recorder, struct monitor *monitor);
/* Sends the report so far to a client of the control socket. */
void recorder_answer(const struct recorder *recorder, struct monitor *monitor, int client);

/* Starts saving the finished report. */
void recorder_finish(struct recorder *recorder);
/* Gives that a moment to end. A writer that is slower goes on alone. */
void recorder_close(struct recorder *recorder);
