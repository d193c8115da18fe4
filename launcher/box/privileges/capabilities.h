/* Capabilities, as masks in which bit N stands for capability N. */
#pragma once

#include "base/error.h"
#include "settings/settings.h"

#include <sys/capability.h>

#define CAPABILITY(number) ((uint64_t)1 << (number))

/* What root holds in a stock container. */
#define DOCKER_CAPABILITIES                                                                                  \
    (CAPABILITY(CAP_AUDIT_WRITE) | CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) |                    \
     CAPABILITY(CAP_FOWNER) | CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_KILL) | CAPABILITY(CAP_MKNOD) |        \
     CAPABILITY(CAP_NET_BIND_SERVICE) | CAPABILITY(CAP_NET_RAW) | CAPABILITY(CAP_SETFCAP) |                  \
     CAPABILITY(CAP_SETGID) | CAPABILITY(CAP_SETPCAP) | CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SYS_CHROOT))

struct capability_plan {
    uint64_t kept;     /* the most that the job holds */
    uint64_t ambient;  /* what it holds although it is not root */
    uint64_t bounding; /* the most that a setuid program gives it */
    uint64_t asked;    /* what --cap-add gave */
};

/* Decides from the flags and from what trainbox holds. Makes no system call. */
bool capabilities_plan(const struct capability_changes *changes, uint64_t held, bool caller_is_root,
                       bool job_is_root, struct capability_plan *plan, struct error *err);

bool capabilities_held(uint64_t *held, struct error *err);
/* Returns false where something outside `bounding` stays in the set, for want of CAP_SETPCAP. */
bool capabilities_bound(uint64_t bounding);
/* `held` becomes the permitted and the effective set. `ambient`, a part of it, outlives an exec. */
bool capabilities_set(uint64_t held, uint64_t ambient, struct error *err);
