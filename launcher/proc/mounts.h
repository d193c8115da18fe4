/* The mount table, as /proc/self/mountinfo gives it. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct mount_entry {
    const char *root; /* the folder of the file system that is seen at `point` */
    const char *point;
    const char *options; /* of this mount: "ro,nosuid" */
    const char *type;
    const char *super_options; /* of the file system: "rw,memory" */
};

/* The entries point into `storage`. A mount comes after those that it covers. */
struct mounts {
    struct mount_entry *items;
    size_t count;
    struct text storage;
};

bool mounts_read(struct mounts *mounts, struct error *err);
/* Makes the entries from the text in `storage`, and passes over malformed lines. */
void mounts_parse(struct mounts *mounts);
void mounts_free(struct mounts *mounts);

/* Whether a comma-separated list holds `option`. */
bool has_option(const char *options, const char *option);
