#include "box/privileges/user.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/prctl.h>

static void close_table(FILE **table)
{
    if (*table)
        fclose(*table);
}

/* NULL where there is none, as in an image made from scratch. */
static FILE *open_table(const char *etc, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", etc, name);
    return fopen(path, "re");
}

/* setresuid() takes the highest id to mean "unchanged", which would leave the job as root. So it is
 * refused. */
static bool parse_id(const char *digits, id_t *id)
{
    uint64_t value = 0;
    if (!parse_uint64(digits, &value) || value >= (id_t)-1)
        return false;
    *id = (id_t)value;
    return true;
}

static void add_memberships(const char *name, const char *etc, struct user *user)
{
    CLEANUP(close_table) FILE *table = open_table(etc, "group");
    for (const struct group *group; table && (group = fgetgrent(table));)
        for (char **member = group->gr_mem; *member; member++)
            if (equal(*member, name) && group->gr_gid != user->gid)
                LIST_APPEND(&user->groups, group->gr_gid);
}

static bool find_account(const char *name, const char *etc, struct user *user, struct error *err)
{
    const bool numeric = parse_id(name, &user->uid);
    CLEANUP(close_table) FILE *table = open_table(etc, "passwd");
    for (const struct passwd *entry; table && (entry = fgetpwent(table));) {
        /* A line that starts with + or - refers to NIS, and its empty ids read as 0. */
        if (strchr("+-", entry->pw_name[0]) ||
            !(numeric ? entry->pw_uid == user->uid : equal(entry->pw_name, name)))
            continue;
        user->uid = entry->pw_uid;
        user->gid = entry->pw_gid;
        user->name = xstrdup(entry->pw_name);
        user->home = xstrdup(entry->pw_dir && entry->pw_dir[0] ? entry->pw_dir : "/");
        add_memberships(entry->pw_name, etc, user);
        return true;
    }
    if (!numeric)
        return fail(err, "%s/passwd has no user \"%s\"; give a number below 4294967295, as `id -u` prints it",
                    etc, name);
    /* Docker would use group 0 here. In a box that would give access to the host's files of root's group. */
    user->gid = user->uid == geteuid() ? getegid() : user->uid;
    user->name = xstrdup(name);
    user->home = xstrdup("/");
    return true;
}

static bool find_group(const char *name, const char *etc, gid_t *gid, struct error *err)
{
    if (parse_id(name, gid))
        return true;
    CLEANUP(close_table) FILE *table = open_table(etc, "group");
    for (const struct group *group; table && (group = fgetgrent(table));) {
        if (!strchr("+-", group->gr_name[0]) && equal(group->gr_name, name)) {
            *gid = group->gr_gid;
            return true;
        }
    }
    return fail(err, "%s/group has no group \"%s\"; give a number below 4294967295, as `id -g` prints it",
                etc, name);
}

bool user_find(const char *request, const char *etc, struct user *user, struct error *err)
{
    *user = (struct user){0};
    const char *colon = strchrnul(request, ':');
    cleanup_free char *name = xstrndup(request, (size_t)(colon - request));
    if (!find_account(name, etc, user, err))
        return false;
    if (*colon) {
        user->groups.count = 0; /* as in Docker, a named group is the only one */
        if (!find_group(colon + 1, etc, &user->gid, err))
            return false;
    }
    LIST_APPEND(&user->groups, user->gid);
    return true;
}

void user_free(struct user *user)
{
    free(user->groups.items);
    free(user->name);
    free(user->home);
    *user = (struct user){0};
}

bool user_become(const struct user *user, struct error *err)
{
    /* An ordinary user may not call setgroups(). If --user names the caller, the groups simply stay as they
     * are. */
    const bool same = user->uid == geteuid() && user->gid == getegid();
    if (setgroups(user->groups.count, user->groups.items) != 0 && !(same && errno == EPERM))
        return fail_errno(err, "--user: cannot set the groups of uid %u", user->uid);
    if (prctl(PR_SET_KEEPCAPS, 1L, 0L, 0L, 0L) != 0 || setresgid(user->gid, user->gid, user->gid) != 0 ||
        setresuid(user->uid, user->uid, user->uid) != 0)
        return fail_errno(err, "--user: cannot become %u:%u", user->uid, user->gid);
    return true;
}
