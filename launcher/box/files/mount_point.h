/* Making a mount's target where it is missing, without writing to the host's files if that can be helped.
 *
 * A folder that must gain an entry is covered by a stand-in: a tmpfs on which the folder's own entries are
 * mounted again. A file written there would be lost with the box, so a stand-in ends up read-only, and a
 * folder in which the job may well write gets a real entry instead. */
#pragma once

#include "base/alloc.h"
#include "base/error.h"

struct covers {
    const char *working_folder; /* the job's, free of symlinks */
    int *items;                 /* the root of each */
    size_t count;
};

/* Gives `target` as a new string without symlinks, having made it as a folder or a file if need be; or NULL.
 */
char *mount_point_make(struct covers *covers, const char *target, bool folder, struct error *err);

/* Once every target is made. */
bool covers_seal(const struct covers *covers, struct error *err);
void covers_free(struct covers *covers);

/* Covers `folder` with a tmpfs that shows the same entries. */
bool cover_keeping_entries(const char *folder, struct error *err);
/* Makes `name` of the folder `original` appear in `cover` too. Sets errno on failure. */
bool show_entry(int original, int cover, const char *name);
