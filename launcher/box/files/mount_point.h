/* Creating a missing mount point for --volume or --tmpfs, if possible without changing the host's files.
 *
 * The folder that needs the new entry gets a cover: a tmpfs on which the folder's existing entries are
 * mounted again. A file that the job wrote into a cover would be lost with the box, so covers end up
 * read-only. For the same reason, a folder in which the job is likely to write gets a real entry instead. */
#pragma once

#include "base/alloc.h"
#include "base/error.h"

struct covers {
    const char *working_folder; /* the job's, free of symlinks */
    int *items;                 /* the root of each */
    size_t count;
    /* While `bounded` is set, a real entry is made only within these folders or in one that is open to all.
     */
    bool bounded;
    struct strings bounds;
};

/* Creates `target` as a folder or a file if it is missing. Returns its path without symlinks, which the
 * caller frees, or NULL. */
char *mount_point_make(struct covers *covers, const char *target, bool folder, struct error *err);

/* Makes the covers read-only. Call it once every mount point exists. */
bool covers_seal(const struct covers *covers, struct error *err);
void covers_free(struct covers *covers);

/* Covers `folder` with a tmpfs that shows the same entries. */
bool cover_keeping_entries(const char *folder, struct error *err);
/* Makes `name` of the folder `original` appear in `cover` too. Sets errno on failure. */
bool show_entry(int original, int cover, const char *name);
