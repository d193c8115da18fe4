/* The bus error, and the private /dev/shm that cures it. `as-level` gives each command a /dev/shm of 64 MB.
 */
#include "support/shell.h"

static void need_torch(void)
{
    need_root();
    need("python3 -c 'import importlib.util as u; assert u.find_spec(\"torch\")'",
         "needs PyTorch; run `make deps`");
}

Test(shm, a_dataloader_dies_without_trainbox)
{
    need_torch();
    const struct outcome bare = sh("as-level root dataloader.py");
    cr_assert_neq(bare.status, 0);
    cr_assert(strcasestr(bare.err, "bus error") || strstr(bare.err, "No space left"), "%s", bare.err);
}

static void assert_trains(const char *level, const char *flags)
{
    need_torch();
    const struct outcome boxed = sh("as-level %s trainbox run %s -- dataloader.py", level, flags);
    assert_status(boxed, 0);
    assert_text(boxed.out, "trained on 6 batches\n");
    assert_lacks(boxed.err, "trainbox");
}

Test(shm, it_trains_with_a_size)
{
    assert_trains("root", "--shm 15g");
}

Test(shm, it_trains_with_no_flags)
{
    assert_trains("root", "");
}

Test(shm, it_trains_for_an_ordinary_user)
{
    assert_trains("user", "");
}

AT_EACH_LEVEL(shm, df_shows_the_size_inside_only)
{
    const struct outcome run =
        sh("as-level %s sh -c 'trainbox run --shm 15g -- df -h --output=size /dev/shm; "
           "df -h --output=size /dev/shm' | tr -d ' \\n'",
           level);
    assert_text(run.out, "Size15GSize64M");
}

Test(shm, no_mount_propagates_out_but_later_ones_come_in)
{
    need_root();
    write_file("script",
               "mount --make-rshared / && mkdir data && mkfifo boxed mounted && cp /proc/self/mounts before\n"
               "trainbox run --shm 1g -- sh -c 'echo >boxed; read x <mounted; cat data/set' &\n"
               "read x <boxed; cmp before /proc/self/mounts || echo leaked\n"
               "mount -t tmpfs data data; echo automounted >data/set; echo >mounted; wait\n");
    assert_text(sh("unshare -m sh script").out, "automounted\n");
}

Test(shm, auto_keeps_a_roomy_one_and_host_keeps_any)
{
    need_root();
    const char *staged = "as-level root sh -c 'mount -o remount,size=%s /dev/shm; touch /dev/shm/staged; "
                         "trainbox run %s -- ls /dev/shm'";
    assert_text(sh(staged, "2g", "").out, "staged\n");
    assert_text(sh(staged, "64m", "--shm host").out, "staged\n");
    assert_text(sh(staged, "64m", "").out, "");
    assert_text(sh(staged, "2g", "--shm 1g").out, "");
}

Test(shm, auto_is_half_the_jobs_memory)
{
    need_root();
    assert_contains(sh("as-level root trainbox run --memory 1g -- df -h /dev/shm").out, " 512M ");
}

Test(shm, huge_pages_are_on_unless_turned_off)
{
    need_root();
    need("test -d /sys/kernel/mm/transparent_hugepage", "the kernel has no transparent huge pages");
    const char *options = "trainbox run --shm 1g %s -- sh -c 'grep /dev/shm /proc/self/mounts | tail -1'";
    assert_contains(sh(options, "").out, "huge=within_size");
    assert_lacks(sh(options, "--thp off").out, "huge=");
    const char *allowed = "trainbox run %s -- awk '/^THP_enabled/ { print $2 }' /proc/self/status";
    assert_prints(sh(allowed, ""), "1\n");
    assert_prints(sh(allowed, "--thp off"), "0\n");
}

Test(shm, a_size_past_the_memory_limit_gets_a_warning)
{
    need_root();
    const struct outcome run = sh("trainbox run --shm 1g --memory 300m -- true");
    assert_status(run, 0);
    assert_contains(run.err, "--shm (1 GiB) is more than the memory limit (300 MiB)");
}

Test(shm, namespaces_follow_the_flags)
{
    need_root();
    const char *same = "test $(readlink /proc/self/ns/%s) = $(trainbox run %s -- readlink /proc/self/ns/%s)";
    assert_status(sh(same, "ipc", "--shm 1g", "ipc"), 1);
    assert_status(sh(same, "ipc", "--shm host", "ipc"), 0);
    assert_status(sh(same, "ipc", "--shm 1g --ipc host", "ipc"), 0);
    assert_status(sh(same, "ipc", "--shm host --ipc private", "ipc"), 1);
    assert_status(sh(same, "pid", "", "pid"), 1);
    assert_status(sh(same, "pid", "--pid host", "pid"), 0);
    assert_status(sh(same, "user", "--shm 1g", "user"), 0);
    assert_status(sh(same, "user", "--userns private", "user"), 1);
}

Test(shm, a_volume_can_bring_in_data_staged_in_the_hosts)
{
    need_root();
    assert_prints(sh("as-level root sh -c 'echo data >/dev/shm/staged; "
                     "trainbox run --shm 1g -v /dev/shm/staged:/dev/shm/input cat /dev/shm/input'"),
                  "data\n");
}
