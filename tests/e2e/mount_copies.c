/* --volume, --tmpfs and --read-only copy mounts, which not every host allows. */
#include "support/shell.h"

TestSuite(mount_copies, .init = need_root);

static const char *const levels[] = {"root", "user"};

/* Apptainer's root is such a mount. */
Test(mount_copies, an_unbindable_mount_can_be_a_volume)
{
    write_file("container", "mount -t tmpfs source source && touch source/file\n"
                            "mount --make-unbindable source\n"
                            "exec \"$@\"\n");
    assert_status(sh("mkdir source target"), 0);
    const char *command = "unshare -m sh -e container %s";
    cr_assert_neq(sh(command, "mount --bind source target").status, 0);
    assert_prints(sh(command, "trainbox run -v $PWD/source:$PWD/target ls target"), "file\n");
    assert_prints(sh(command, "setpriv --reuid 4242 --regid 4242 --clear-groups env HOME=$PWD "
                              "trainbox run -v $PWD/source:$PWD/target ls target"),
                  "file\n");
}

Test(mount_copies, a_host_that_cannot_is_named_as_the_cause)
{
    static const char *const flags[] = {"-v /etc:/mnt", "--read-only", "--tmpfs /not-there"};
    const char *command =
        "as-level %s strace -f -o /dev/null -e inject=open_tree:error=%s trainbox run %s true";
    for (size_t level = 0; level < sizeof levels / sizeof levels[0]; level++) {
        for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++) {
            const struct outcome missing = sh(command, levels[level], "ENOSYS", flags[i]);
            assert_status(missing, 125);
            assert_contains(missing.err, "this kernel cannot copy mounts");
            assert_contains(sh(command, levels[level], "EPERM", flags[i]).err, "a seccomp profile");
        }
    }
    assert_lacks(sh("trainbox run -v /not-there:/mnt true").err, "leave the flag out");
}
