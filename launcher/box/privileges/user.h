/* The user that --user names. Only /etc/passwd and /etc/group are read: a static binary cannot load NSS. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct user {
    uid_t uid;
    gid_t gid;
    struct {
        gid_t *items;
        size_t count;
    } groups;
    char *name; /* the uid in digits where it has no entry */
    char *home;
};

/* `request` is NAME or UID, then perhaps :GROUP or :GID. `etc` is the folder that holds the two files.
 * Call user_free() whatever the result. */
bool user_find(const char *request, const char *etc, struct user *user, struct error *err);
void user_free(struct user *user);

/* Keeps the permitted capabilities, which a change of user would clear. */
bool user_become(const struct user *user, struct error *err);
