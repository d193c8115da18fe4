/* Where each process of a job is, for a stall, for `trainbox dump` and for a process that will not die.
 *
 * Under Yama only an ancestor may read a process, so call these from a thread of the supervisor, never from a
 * child of it. Any thread may. All text is appended as printable lines that begin with two spaces. */
#pragma once

#include "base/text.h"
#include "dump/positions.h"
#include "proc/process.h"

/* A job with several findings gets the last of them in this order. */
enum finding_kind {
    FINDING_NONE,
    FINDING_ZOMBIES,       /* ended processes that their live parent has not collected */
    FINDING_MAIN_ENDED,    /* a Python whose main thread has ended waits for its other threads */
    FINDING_DEAD_WORKER,   /* one that failed or was killed, while its parent waits */
    FINDING_FORK_DEADLOCK, /* a forked child waits on a lock that nobody can release */
};

struct dump {
    struct text tree;     /* each process, what it waits on and its stacks; in brief, at most about 64 KiB */
    struct text findings; /* a line for each, or none */
    struct text advice;   /* what to try about `finding`, or nothing */
    struct text location; /* "train.py:42": where `finding` is, else the first trainer; or nothing */
    enum finding_kind finding;
    struct positions positions;
    json_t *processes; /* only for DUMP_JSON */
};

enum dump_form {
    DUMP_BRIEF, /* folds the frames of libraries */
    DUMP_ALL,
    DUMP_JSON, /* fills in `processes` instead of `tree` */
};

/* Describes the descendants of `init` in `dump`, which starts as {0}. It takes milliseconds, or a few seconds
 * at most if processes are wedged. */
void dump_job(pid_t init, enum dump_form form, struct dump *dump);
/* json.c: the answer of `trainbox dump --json`, from a dump of that form. */
json_t *dump_to_json(const char *name, const struct dump *dump);
void dump_free(struct dump *dump);

/* Whether some thread is blocked reading, or polling, a terminal or the stdin that trainbox was given,
 * and no other pipe along with it. That is unknown if input can still come, and the host hides what some
 * thread waits for. */
enum prompt { PROMPT_NONE, PROMPT_OPEN, PROMPT_UNKNOWN };

enum prompt job_find_prompt(const struct processes *job);

/* For processes that have outlasted SIGKILL: the state of each, where in the kernel it waits and the GPU
 * devices that it holds go to `evidence`, and what can be done to `advice`. The two may be one. It never
 * blocks. */
void dump_unkillable(const struct processes *survivors, struct text *evidence, struct text *advice);

/* "python (pid 4242)" */
void name_process(const struct process *process, struct text *out);
