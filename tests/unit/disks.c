#include "monitor/disks.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* `$PREFIX/$DATA` easily gives such a path. dirname() never gets from it to "/". */
Test(disks, a_path_that_starts_with_two_slashes_is_on_the_root_disk, .timeout = 20)
{
    static struct disks disks = {.working_folder = "/proc"};
    struct strings command = {0};
    if (access("/", W_OK) < 0 && errno == EROFS)
        cr_skip_test("the root is read-only");
    setenv("TMPDIR", "/proc", 1);
    strings_add(&command, "train");
    strings_add(&command, "--out=//no-such-folder/out");
    strings_add(&command, "//dev/shm/cache");
    disks_add_named(&disks, &command);
    strings_free(&command);
    cr_assert_eq(disks.count, 1);
    cr_assert_str_eq(disks.items[0].now.name, "/");
}
