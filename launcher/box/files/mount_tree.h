/* A mount and those beneath it, moved and restricted as one. */
#pragma once

#include "base/error.h"

/* A copy of the tree at `path` that is attached nowhere yet, so that later mounts do not change it.
 * `flags` takes AT_SYMLINK_NOFOLLOW and AT_NO_AUTOMOUNT. Both of these set errno on failure. */
int mount_tree_copy(int dir, const char *path, unsigned flags);
bool mount_tree_attach(int tree, int dir, const char *path);
/* After one of those has failed: adds to `err` what its errno probably means, and a way out. Returns false.
 */
bool mount_tree_explain(struct error *err);

/* Lets every mount of this namespace be copied, also one marked unbindable, as Apptainer's root is. */
bool mount_tree_allow_copies(struct error *err);

/* Makes every mount at or below `path` read-only, and with `no_devices` nodev too. They stop following the
 * host, since a mount that arrived later would be writable. `path` is a mount point, free of symlinks. */
bool mount_tree_make_read_only(const char *path, bool no_devices, struct error *err);

/* Adds MS_* flags to the one mount at `path`. Sets errno on failure. */
bool mount_add_flags(const char *path, unsigned long flags);
