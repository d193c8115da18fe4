#include "box/userns.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "proc/process.h"

#include <stdio.h>

/* Root in a container may map all the ids that it has, and so keeps its rights over other users' files. */
static bool map_all(pid_t child, const char *file)
{
    CLEANUP(text_free) struct text own = {0};
    CLEANUP(text_free) struct text map = {0};
    if (geteuid() != 0 || !read_file(AT_FDCWD, proc_path(getpid(), file).text, 64 * KIB, &own))
        return false;
    for (char *next = own.data;;) {
        const unsigned long first = strtoul(next, &next, 10);
        strtoul(next, &next, 10);
        const unsigned long count = strtoul(next, &next, 10);
        if (count == 0)
            break;
        text_printf(&map, "%lu %lu %lu\n", first, first, count);
    }
    return map.length > 0 && write_control(AT_FDCWD, proc_path(child, file).text, map.data);
}

static bool map_one(pid_t child, const char *file, id_t id)
{
    char map[32];
    snprintf(map, sizeof map, "%u %u 1\n", id, id);
    return write_control(AT_FDCWD, proc_path(child, file).text, map);
}

bool userns_map_ids(pid_t child, struct error *err)
{
    if (!map_all(child, "uid_map") && !map_one(child, "uid_map", geteuid()))
        return fail_errno(err, "cannot keep uid %u in a user namespace", geteuid());
    /* Without privilege, the kernel takes a group map only from a namespace that cannot drop groups. */
    if (map_all(child, "gid_map") || (write_control(AT_FDCWD, proc_path(child, "setgroups").text, "deny") &&
                                      map_one(child, "gid_map", getegid())))
        return true;
    return fail_errno(err, "cannot keep gid %u in a user namespace", getegid());
}
