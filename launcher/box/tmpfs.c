#include "box/tmpfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>

bool shm_mount(uint64_t size, bool huge_pages, struct error *err)
{
    /* within_size gives a huge page only to a file that fills it, so semaphores stay at one small page.
     * There is no noexec: compilers that libraries run are often pointed at /dev/shm. */
    char options[96];
    snprintf(options, sizeof options, "mode=1777,size=%" PRIu64 "%s", size,
             huge_pages ? ",huge=within_size" : "");
    return mount("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, options) == 0 ||
           fail_errno(err, "cannot mount a tmpfs on /dev/shm");
}
