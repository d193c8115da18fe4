/* The files that the job sees. */
#pragma once

#include "base/error.h"
#include "settings/settings.h"

/* The volumes and tmpfs mounts that are to be added. */
struct additions {
    struct addition *items;
    size_t count;
};

/* Called in init as soon as it has a mount namespace. It copies the mount of each volume's source before
 * trainbox mounts anything, so that a source such as /dev/shm/data means the host's. */
bool view_collect(const struct settings *settings, struct additions *additions, struct error *err);
void additions_free(struct additions *additions);

/* After /proc and /dev/shm are in place: applies --read-only and the additions. The caller must then enter
 * the working folder again by name, since from the old one ".." may lead to covered files. */
bool view_mount(const struct settings *settings, const struct additions *additions, struct error *err);

/* Applies --read-only, for view_mount(). With `private_tmp`, /tmp becomes a tmpfs that keeps the job's
 * program and working folder in view. */
bool read_only_apply(const char *program, const char *folder, bool private_tmp, struct error *err);
