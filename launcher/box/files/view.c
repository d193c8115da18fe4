#include "box/files/view.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "box/files/mount_point.h"
#include "box/files/mount_tree.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* A volume or a tmpfs. */
struct addition {
    const char *target;
    int tree; /* -1 for a tmpfs */
    bool folder, read_only, found;
    uint64_t size;
};

void additions_free(struct additions *additions)
{
    for (size_t i = 0; i < additions->count; i++)
        close_descriptor(&additions->items[i].tree);
    free(additions->items);
    *additions = (struct additions){0};
}

/* Shorter targets go first, so that none covers one inside it. Of two with the same target the later wins. */
static void insert(struct additions *additions, struct addition addition)
{
    LIST_APPEND(additions, addition);
    struct addition *slot = &additions->items[additions->count - 1];
    for (; slot > additions->items && strlen(slot[-1].target) > strlen(addition.target); slot--)
        slot[0] = slot[-1];
    *slot = addition;
}

bool view_collect(const struct settings *settings, struct additions *additions, struct error *err)
{
    if ((settings->read_only || settings->tmpfs.count > 0 || settings->volumes.count > 0) &&
        !mount_tree_allow_copies(err))
        return false;
    for (size_t i = 0; i < settings->tmpfs.count; i++) {
        const struct tmpfs *tmpfs = &settings->tmpfs.items[i];
        insert(additions, (struct addition){.target = tmpfs->target,
                                            .tree = -1,
                                            .folder = true,
                                            .found = tmpfs->found,
                                            .size = tmpfs->size});
    }
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const struct volume *volume = &settings->volumes.items[i];
        cleanup_close int tree = mount_tree_copy(AT_FDCWD, volume->source, 0);
        struct stat status;
        if (tree < 0 || fstat(tree, &status) != 0)
            return fail_errno(err, "--volume: cannot use %s", volume->source) || mount_tree_explain(err);
        insert(additions, (struct addition){.target = volume->target,
                                            .tree = take_descriptor(&tree),
                                            .folder = S_ISDIR(status.st_mode),
                                            .read_only = volume->read_only,
                                            .found = volume->found});
    }
    return true;
}

static bool mount_tmpfs(const char *point, uint64_t size, struct error *err)
{
    cleanup_free char *options = size ? xasprintf("mode=1777,size=%" PRIu64, size) : xstrdup("mode=1777");
    /* Unlike Docker's, it is not noexec: Triton and torch.compile load the code that they build in a
     * temporary folder. */
    return mount("tmpfs", point, "tmpfs", MS_NOSUID | MS_NODEV, options) == 0 ||
           fail_errno(err, "cannot mount a tmpfs");
}

static bool attach(const struct addition *addition, struct covers *covers, struct error *err)
{
    cleanup_free char *point = mount_point_make(covers, addition->target, addition->folder, err);
    struct stat status;
    if (!point)
        return false;
    if (equal(point, "/"))
        return fail(err, "the root folder cannot be replaced; name a folder in it");
    if (stat(point, &status) == 0 && S_ISDIR(status.st_mode) != addition->folder)
        return fail(err, addition->folder ? "a folder cannot be mounted on a file"
                                          : "a file cannot be mounted on a folder");
    if (covers->bounded) /* what appears here is memory, or a part of the profile's folder */
        strings_add(&covers->bounds, point);
    if (addition->tree < 0)
        return mount_tmpfs(point, addition->size, err);
    if (!mount_tree_attach(addition->tree, AT_FDCWD, point))
        return fail_errno(err, "cannot mount it") || mount_tree_explain(err);
    return !addition->read_only || mount_tree_make_read_only(point, false, err);
}

static bool make_read_only(const struct settings *settings, const char *folder,
                           const struct additions *additions, struct error *err)
{
    bool private_tmp = access("/tmp", F_OK) == 0 || errno != ENOENT;
    for (size_t i = 0; i < additions->count; i++)
        private_tmp &= !equal(additions->items[i].target, "/tmp");
    return read_only_apply(settings->command.items[0], folder, private_tmp, err) ||
           fail_within(err, "--read-only");
}

bool view_mount(const struct settings *settings, const struct additions *additions, struct error *err)
{
    if (!settings->read_only && additions->count == 0)
        return true;
    cleanup_free char *folder = realpath(settings->workdir ?: ".", NULL); /* a mount may yet make it */
    CLEANUP(covers_free) struct covers covers = {.working_folder = folder ?: ""};
    if (settings->read_only && !make_read_only(settings, covers.working_folder, additions, err))
        return false;
    if (settings->found_folder)
        strings_add(&covers.bounds, settings->found_folder);
    for (size_t i = 0; i < additions->count; i++) {
        const struct addition *addition = &additions->items[i];
        covers.bounded = addition->found && settings->found_folder;
        if (!attach(addition, &covers, err))
            return fail_within(err, "%s at %s", addition->tree < 0 ? "--tmpfs" : "--volume",
                               addition->target);
    }
    return covers_seal(&covers, err);
}
