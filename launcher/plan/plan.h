/* Settings × host → a mechanism for each feature. Pure: it makes no system call. */
#pragma once

#include "plan/host.h"

enum shm_mechanism { SHM_EXISTING, SHM_TMPFS, SHM_BROKER };
enum limit_mechanism { NOT_LIMITED, BY_CGROUP, BY_WATCHDOG, BY_AFFINITY };

struct plan {
    struct {
        bool user, mount, pid, ipc, network;
    } namespaces;
    struct {
        enum shm_mechanism mechanism;
        uint64_t size;
        bool huge_pages;
    } shm;
    enum limit_mechanism limits[LIMIT_COUNT];
    uint32_t threads;             /* for library thread pools; 0 leaves them alone */
    struct strings gpu_variables; /* borrowed from the host */
    struct strings warnings;      /* one line each, shown before the job starts */
};

/* Fails where a request cannot be met. Call plan_free() whatever the result. */
bool plan_decide(const struct settings *settings, const struct host *host, uid_t job_uid, struct plan *plan,
                 struct error *err);
void plan_free(struct plan *plan);

/* Whether the job may need another /dev/shm than the existing one. */
bool plan_wants_own_shm(const struct settings *settings, const struct host *host);
