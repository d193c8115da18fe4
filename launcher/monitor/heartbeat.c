#include "monitor/heartbeat.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "proc/process.h"

#include <sys/stat.h>

enum { MOST_FILES = 100000 };

/* A number that changes when the file does; 0 if there is none. The file's age is not used, since the clock
 * may be stepped, or be that of a file server. */
static uint64_t file_digest(int dir, const char *path)
{
    struct stat status;
    if (fstatat(dir, path, &status, 0) < 0)
        return 0;
    return (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec +
           (uint64_t)status.st_size + status.st_ino;
}

/* Goes level by level, so that a data set deep in the folder is what gets left out. A link to a folder is not
 * followed, since it may lead in a circle. Returns false if there were too many files. */
static bool digest_tree(const char *path, uint64_t *digest)
{
    CLEANUP(strings_free) struct strings folders = {0};
    size_t files = 0;
    *digest += file_digest(AT_FDCWD, path);
    strings_add(&folders, path);
    for (size_t i = 0; i < folders.count && files <= MOST_FILES; i++) {
        cleanup_close int fd =
            open(folders.items[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC | (i > 0 ? O_NOFOLLOW : 0));
        cleanup_dir DIR *folder = fd >= 0 ? fdopendir(fd) : NULL;
        if (!folder)
            continue;
        take_descriptor(&fd);
        for (const struct dirent *entry; (entry = readdir(folder)) && files <= MOST_FILES;) {
            if (equal(entry->d_name, ".") || equal(entry->d_name, ".."))
                continue;
            files++;
            *digest += file_digest(dirfd(folder), entry->d_name);
            if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) {
                cleanup_free char *inner = xasprintf("%s/%s", folders.items[i], entry->d_name);
                strings_add(&folders, inner);
            }
        }
    }
    return files <= MOST_FILES;
}

bool heartbeat_has_beaten(struct heartbeat *heartbeat, const char *path, pid_t main)
{
    /* The job may have mounts of its own, such as its /dev/shm. */
    cleanup_free char *inside = xasprintf("%s%s", proc_path(main, "root").text, path);
    uint64_t digest = 0;
    bool is_whole = digest_tree(path, &digest);
    is_whole &= digest_tree(inside, &digest);
    const bool has_beaten = digest != heartbeat->digest;
    *heartbeat = (struct heartbeat){
        .digest = digest,
        .has_existed = heartbeat->has_existed || digest != 0,
        .doubt =
            is_whole ? NULL : "only 100,000 files of the --heartbeat folder are watched; give a smaller one"};
    return has_beaten;
}
