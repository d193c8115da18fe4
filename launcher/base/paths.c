#include "base/paths.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <limits.h>

/* Drops "." and doubled slashes. ".." is resolved only within `folder`: after a name that may be a symbolic
 * link, only the kernel knows where it leads. */
static char *joined(const char *folder, const char *path)
{
    CLEANUP(text_free) struct text result = {0};
    text_printf(&result, "%s", equal(folder, "/") ? "" : folder);
    cleanup_free char *copy = xstrdup(path);
    bool within_folder = true;
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, "/");
        if (within_folder && equal(name, "..")) {
            while (result.length > 0 && result.data[--result.length] != '/')
                continue;
        } else if (*name && !equal(name, ".")) {
            text_printf(&result, "/%s", name);
            within_folder = false;
        }
    }
    return result.length > 0 ? xstrndup(result.data, result.length) : xstrdup("/");
}

char *path_absolute(const char *folder, const char *path, struct error *err)
{
    if (*path == '\0' || strlen(path) >= PATH_MAX) {
        fail(err, "a path must have from 1 to %d bytes", PATH_MAX - 1);
        return NULL;
    }
    if (equal(path, "~") || starts_with(path, "~/")) {
        const char *home = getenv("HOME");
        cleanup_free char *expanded = home && *home == '/' ? xasprintf("%s%s", home, path + 1) : NULL;
        if (!expanded)
            fail(err, "cannot tell where '%.200s' is, since HOME is not set", path);
        return expanded ? joined("/", expanded) : NULL;
    }
    if (*path == '/' || folder)
        return joined(*path == '/' ? "/" : folder, path);
    cleanup_free char *working = getcwd(NULL, 0);
    if (!working)
        fail_errno(err, "cannot find the working folder, which '%.200s' is relative to", path);
    return working ? joined(working, path) : NULL;
}

bool path_within(const char *path, const char *folder)
{
    const size_t length = equal(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}
