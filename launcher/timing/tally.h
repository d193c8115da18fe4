/* Adding up where sampled time went. Samples are not evenly spaced, so each counts for the seconds since the
 * one before. A tally's size is bounded however long the job runs. */
#pragma once

#include "timing/activity.h"

/* One trainer or worker, at one sample. */
struct sighting {
    const struct sighting *trainer; /* whom a worker serves; a trainer's own sighting for a trainer */
    int32_t rank;                   /* or NO_RANK */
    pid_t pid;                      /* as the job knows it */
    struct situation situation;
    enum activity activity;           /* ACTIVITY_UNKNOWN if there is no stack */
    bool is_known_call;               /* the activity is more than a guess from `is_running` */
    const struct python_frame *frame; /* the user's innermost, or else the innermost */
    bool was_busy_lately;             /* false for the workers of a loader that is not in use */
};

/* How the job as a whole fared for CPUs and memory since the last reading. */
struct strain {
    double cpus;  /* that it may run on */
    double quota; /* in CPUs, or 0 */
    bool quota_is_own;
    uint64_t swapped; /* bytes */

    /* These are added up. */
    uint64_t periods, throttled_periods, major_faults;
    uint64_t pool_threads; /* running, besides each process's main thread */
    uint64_t readings;
};

struct trainer_time {
    int32_t rank;
    pid_t pid;
    bool has_peers;
    double seconds[ACTIVITY_COUNT];
    double worker_seconds; /* that its workers were busy */
};

struct line_time {
    size_t trainer; /* an index */
    bool in_worker;
    enum part part;
    char *file, *function;
    uint32_t line;
    double seconds;
};

/* Starts as {0}. */
struct tally {
    double seconds, squares; /* the sum of the samples' weights, and of their squares */
    uint64_t samples;
    struct {
        struct trainer_time *items;
        size_t count;
    } trainers;
    struct line_times {
        struct line_time *items;
        size_t count;
    } lines;
    double running_seconds; /* of all main threads */
    /* What workers did while their trainer waited for them. */
    double awaited_seconds[ACTIVITY_COUNT];
    uint64_t workers_ended;
    bool has_gpu;
    struct strain strain;
};

/* Adds one sample of the whole job. */
void tally_add(struct tally *tally, double seconds, const struct sighting *sightings, size_t count);
void tally_add_strain(struct tally *tally, const struct strain *strain);
void tally_free(struct tally *tally);

/* How many evenly spaced samples would be as precise. */
double tally_effective_samples(const struct tally *tally);

/* The times of all trainers together. */
struct trainer_time tally_total(const struct tally *tally);
double trainer_seconds(const struct trainer_time *trainer);
/* From 0 to 1. */
double trainer_share(const struct trainer_time *trainer, enum part part);

enum { ANY = -1 };

struct line_filter {
    bool in_worker;
    ssize_t trainer; /* an index, or ANY */
    int part;        /* an `enum part`, or ANY */
};

/* Each line once, the hottest first. The caller frees `items`, whose strings still belong to the tally. */
struct line_times tally_lines(const struct tally *tally, struct line_filter filter);
bool is_same_line(const struct line_time *a, const struct line_time *b);
