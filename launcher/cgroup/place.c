#include "cgroup/place.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "base/paths.h"

#include <stdio.h>

static struct place own_places[CONTROLLER_COUNT];
static bool own_places_known;

const char *controller_name(enum controller controller)
{
    static const char *const names[CONTROLLER_COUNT] = {"memory", "pids", "cpu", "cpuset"};
    return names[controller];
}

static enum cgroup_version version_of(const struct mount_entry *mount)
{
    return equal(mount->type, "cgroup") ? CGROUP_V1 : equal(mount->type, "cgroup2") ? CGROUP_V2 : CGROUP_NONE;
}

enum cgroup_version visible_cgroup_mount(const struct mounts *mounts, size_t index)
{
    const enum cgroup_version version = version_of(&mounts->items[index]);
    for (size_t later = index + 1; version != CGROUP_NONE && later < mounts->count; later++)
        if (equal(mounts->items[later].point, mounts->items[index].point))
            return CGROUP_NONE;
    return version;
}

/* Lines are "ID:CONTROLLER,...:GROUP", with no controller for v2. */
static bool find_group(const struct mount_entry *mount, const char *membership, char group[PATH_MAX])
{
    for (const char *line = membership; (line = strchr(line, ':')); line = strchrnul(line, '\n')) {
        char first[NAME_MAX];
        snprintf(first, sizeof first, "%.*s", (int)strcspn(line + 1, ",:"), line + 1);
        const char *colon = strchr(line + 1, ':');
        if (colon && (version_of(mount) == CGROUP_V2 ? !*first : has_option(mount->super_options, first)))
            return snprintf(group, PATH_MAX, "%.*s", (int)strcspn(colon + 1, "\n"), colon + 1) < PATH_MAX;
    }
    return false;
}

bool place_in_mount(const struct mount_entry *mount, const char *membership, struct place *place)
{
    char group[PATH_MAX];
    /* A container without a cgroup namespace has its own group, not the hierarchy's top, at the mount. */
    if (!find_group(mount, membership, group) || !path_within(group, mount->root))
        return false;
    const char *rest = equal(group, mount->root) ? ""
                       : equal(mount->root, "/") ? group
                                                 : group + strlen(mount->root);
    /* A group outside this cgroup namespace is shown as "/../name". */
    if (path_within(rest, "/.."))
        return false;
    *place = (struct place){.version = version_of(mount), .mount_length = strlen(mount->point)};
    return snprintf(place->folder, sizeof place->folder, "%s%s", mount->point, rest) < PATH_MAX;
}

void place_find(const struct mounts *mounts, const char *membership, enum controller controller,
                struct place *place)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (visible_cgroup_mount(mounts, i) == CGROUP_V1 &&
            has_option(mounts->items[i].super_options, controller_name(controller)) &&
            place_in_mount(&mounts->items[i], membership, place))
            return;
    for (size_t i = 0; i < mounts->count; i++) {
        if (visible_cgroup_mount(mounts, i) == CGROUP_V2 &&
            place_in_mount(&mounts->items[i], membership, place)) {
            place->in_leaf = equal(basename(place->folder), LEAF_NAME) && place_ascend(place);
            return;
        }
    }
    *place = (struct place){.version = CGROUP_NONE};
}

bool membership_read(struct text *membership)
{
    return read_file(AT_FDCWD, "/proc/self/cgroup", MIB, membership);
}

const struct place *own_place(enum controller controller)
{
    if (!own_places_known) {
        CLEANUP(mounts_free) struct mounts mounts = {0};
        CLEANUP(text_free) struct text membership = {0};
        struct error ignored; /* without /proc, no place is found */
        own_places_known = membership_read(&membership) && mounts_read(&mounts, &ignored);
        for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
            place_find(&mounts, text_string(&membership), each, &own_places[each]);
    }
    return &own_places[controller];
}

void forget_own_places(void)
{
    own_places_known = false;
}

const char *place_group(const struct place *place)
{
    return place->folder + place->mount_length;
}

bool place_ascend(struct place *place)
{
    char *slash = strrchr(place->folder + place->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

int place_open(const struct place *place)
{
    return open(place->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}
