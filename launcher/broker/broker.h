/* The broker provides large shared-memory segments where no tmpfs can be mounted. It is a child of the
 * supervisor. A seccomp filter hands it the job's opens in /dev/shm, and it answers them with memfds. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct broker_request {
    uint64_t size; /* what statfs reports for /dev/shm */
    uid_t uid;     /* the job's */
    gid_t gid;
};

struct broker;

/* In the supervisor, with all signals blocked. The broker ends by itself, and removes its links, once the job
 * and the supervisor are gone. */
bool broker_start(const struct broker_request *request, struct broker **broker, struct error *err);
pid_t broker_pid(const struct broker *broker);

/* In the job, as its own user, just before exec: loads the filter and hands its listener to the broker.
 * Fails where no listener can be had. */
bool broker_attach(const struct broker *broker, struct error *err);

/* The bytes in the segments that had a name at the broker's last count, which on a busy machine can be long
 * ago. Never blocks; for any child of the supervisor. */
uint64_t broker_named_bytes(const struct broker *broker);
/* Asks for a new count, and tells whether that has been made. Neither blocks. */
void broker_ask_count(const struct broker *broker);
bool broker_has_counted(const struct broker *broker);

/* The errno of the last failure for which the broker left a call to the real /dev/shm, or 0. Takes NULL. */
int broker_failure(const struct broker *broker);

/* In the supervisor, once the job is gone: waits a bounded time for the broker to clean up. Takes NULL. */
void broker_stop(struct broker *broker);

/* Whether an outer run's broker already serves this process. */
bool broker_is_inherited(void);

/* How a segment's memfd shows in /proc/PID/maps and /proc/PID/fd. */
#define BROKER_MEMFD_PREFIX "/memfd:trainbox-shm"
