/* Learning the job's own error, from its stderr where that is a file, and from the Python hook. trainbox
 * never stands between the job and its stderr: it notes the file's size while the job runs, and reads its end
 * afterwards. */
#pragma once

#include "monitor/monitor.h"

/* Starts as {0}. */
struct error_watch {
    bool has_file;
    uint64_t file_start; /* what comes before is not this attempt's */
    struct trend file_sizes;

    struct text sent;    /* the latest part of what the hook has sent */
    uint64_t sent_start; /* how much came before that part */
    struct trend sent_sizes;
    size_t shown;    /* how much of `sent` has been searched for crashes */
    int64_t show_ms; /* when to do so next, or NEVER */
};

/* Before the job is released. */
void error_watch_begin(struct error_watch *watch);
/* How far the file has grown. Reading that can block on some network file systems, so hold no lock for it. */
uint64_t error_watch_file_size(const struct error_watch *watch);
void error_watch_note_size(struct error_watch *watch, uint64_t size, int64_t at_ms);
/* `pipe` may be -1. It does not block. */
void error_watch_read_hook(struct error_watch *watch, int pipe, int64_t at_ms);
/* Appends a message with the stacks of crashes that went to the hook's pipe instead of stderr, if any did. */
void error_watch_take_crashes(struct error_watch *watch, struct text *message);
/* Once the job is gone. `own_rank` is NO_RANK unless the whole box is one rank. It gives up on a disk that
 * does not answer. */
struct job_error error_watch_find(const struct error_watch *watch, const struct ending *ending,
                                  int64_t failed_ms, int32_t own_rank);
void error_watch_free(struct error_watch *watch);
