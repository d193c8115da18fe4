/* What the job sees: --volume, --tmpfs, --read-only and --network. */
#include "support/shell.h"

#define WITH_NAMESPACES(name)                                                                                \
    static void view_##name(const char *level);                                                              \
    AT_LEVEL(view, name, root)                                                                               \
    AT_LEVEL(view, name, user)                                                                               \
    static void view_##name(const char *level)

/* `writable PATH...` prints those folders in which a file can be made. */
#define WRITABLE                                                                                             \
    "writable() { for d; do if f=$(mktemp -p $d 2>/dev/null); then rm $f; printf '%s ' $d; fi; done; }\n"

static void make_folders(const char *names)
{
    assert_status(sh("umask 0; mkdir -p %s", names), 0);
}

static const char *run_script(const char *level, const char *flags, const char *script)
{
    write_file("script", script);
    const struct outcome outcome = sh("as-level %s trainbox run %s -- sh -e $SCRATCH/script", level, flags);
    assert_status(outcome, 0);
    return outcome.out;
}

WITH_NAMESPACES(shows_folders_and_files)
{
    make_folders("a b");
    write_file("a/data", "from a\n");
    write_file("b/data", "from b\n");
    write_file("one", "one\n");
    write_file("two", "two\n");
    assert_text(run_script(level, "-v $PWD/a:$PWD/b -v $PWD/b:$PWD/a -v $PWD/one:$PWD/two",
                           "cat a/data b/data two; echo new >b/new"),
                "from b\nfrom a\none\n");
    assert_text(file_text("a/new"), "new\n");
}

WITH_NAMESPACES(mounts_outer_targets_first)
{
    make_folders("outer inner target");
    write_file("inner/data", "inner\n");
    assert_text(run_script(level,
                           "-v $PWD/inner:$PWD/target/x/y --tmpfs $PWD/target/x -v $PWD/outer:$PWD/target:ro",
                           WRITABLE "cat target/x/y/data; writable target target/x target/x/y"),
                "inner\ntarget/x target/x/y ");
    assert_text(sh("find outer target -mindepth 1").out, "");
}

WITH_NAMESPACES(makes_missing_targets_in_the_box_alone)
{
    make_folders("data");
    write_file("data/file", "here\n");
    const char *flags =
        "-v $PWD/data:/trainbox-test/a/b -v $PWD/data/file:/trainbox-file --tmpfs /opt/trainbox-test";
    assert_text(run_script(level, flags,
                           WRITABLE
                           "cat /trainbox-test/a/b/file /trainbox-file; writable / /trainbox-test /opt "
                           "/opt/trainbox-test /trainbox-test/a/b . /tmp /dev/shm; unshare -U true"),
                "here\nhere\n/opt/trainbox-test /trainbox-test/a/b . /tmp /dev/shm ");
    assert_text(sh("ls -d /trainbox-test /trainbox-file /opt/trainbox-test").out, "");
    assert_text(run_script(level, flags, "ls -A / | grep -v ^trainbox-"),
                sh("ls -A / | grep -v ^trainbox-").out);
}

WITH_NAMESPACES(keeps_a_writable_folder_writable)
{
    make_folders("data");
    run_script(level, "-v $PWD/data:$PWD/new", "echo in >new/file; echo beside >file");
    assert_text(sh("cat data/file file; ls -A new").out, "in\nbeside\n");
}

Test(view, keeps_the_working_folder_writable_wherever_it_is)
{
    need_root();
    assert_text(sh("as-level root sh -c 'mount -t tmpfs t /mnt; trainbox run -w /mnt --tmpfs /mnt/new touch "
                   "checkpoint; ls /mnt'")
                    .out,
                "checkpoint\nnew\n");
}

WITH_NAMESPACES(refuses_what_cannot_be_mounted)
{
    write_file("file", "");
    assert_status(sh("ln -s nowhere dangling"), 0);
    const char *const rows[][2] = {
        {"-v $PWD/absent:/mnt", "absent"},
        {"-v $PWD/file:/usr", "a file cannot be mounted on a folder"},
        {"--tmpfs $PWD/file", "a folder cannot be mounted on a file"},
        {"--tmpfs $PWD/file/below", "Not a directory"},
        {"--tmpfs $PWD/dangling", "cannot make"},
        {"--tmpfs /proc", "the box has no /proc"},
        {"--tmpfs /proc/new", "nothing can be added to /proc"},
        {"-v $PWD:/proc/self/root", "root folder"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        const struct outcome refused = sh("as-level %s trainbox run %s -- true", level, rows[i][0]);
        assert_status(refused, 125);
        assert_contains(refused.err, rows[i][1]);
    }
}

WITH_NAMESPACES(gives_a_tmpfs_of_the_size_asked)
{
    make_folders("t");
    assert_text(run_script(level, "--tmpfs $PWD/t:size=8m",
                           "cp /bin/true t; t/true; df --output=size t | tail -1 | tr -d ' '"),
                "8192\n");
    assert_text(sh("ls t").out, "");
}

static void assert_read_only_throughout(const char *level, const char *launcher)
{
    make_folders("'a b' ro/sub rw covered/sub");
    write_file("script", WRITABLE "writable . a*b ro ro/sub rw /var/tmp /dev /dev/shm /tmp");
    /* A user namespace locks the flags of these mounts. */
    write_file("setup",
               "mount -t tmpfs -o nosuid,nodev,noexec,noatime t 'a b'; mount -t tmpfs -o nosuid t ro/sub\n"
               "mount -t tmpfs t covered/sub; mount -t tmpfs t covered; exec \"$@\"\n");
    const char *run =
        textf("unshare -m sh -e setup %s as-level %s trainbox run -v $PWD/rw:$PWD/rw -v $PWD/ro:$PWD/ro:ro",
              launcher, level);
    assert_contains(sh("%s sh script", run).out, ". rw /var/tmp ");
    assert_text(sh("%s --read-only sh script", run).out, "rw /dev/shm /tmp ");
    assert_contains(sh("%s --read-only touch 'a b/file'", run).err, "Read-only file system");
}

WITH_NAMESPACES(makes_every_mount_read_only)
{
    assert_read_only_throughout(level, "");
}

WITH_NAMESPACES(does_so_without_mount_setattr)
{
    write_file("old.json", "{\"defaultAction\": \"SCMP_ACT_ALLOW\", \"syscalls\": [{\"names\": "
                           "[\"mount_setattr\"], \"action\": \"SCMP_ACT_ERRNO\", \"errnoRet\": 38}]}");
    assert_read_only_throughout(level, "trainbox run --cap-add ALL --seccomp old.json --");
}

WITH_NAMESPACES(lets_later_mounts_in_unless_read_only)
{
    make_folders("shared");
    write_file("script", WRITABLE "echo >&3; read -r _ <&4; writable shared/late");
    write_file(
        "host",
        "mount -t tmpfs t shared; mount --make-shared shared; mkdir shared/late; mkfifo shared/up shared/go\n"
        "exec 3<>shared/up 4<>shared/go; \"$@\" & read -r _ <&3; mount -t tmpfs t shared/late; touch "
        "shared/late/x; echo >&4; wait\n");
    write_file("look", ". ./script; ls shared/late");
    assert_text(
        sh("unshare -m sh -e host as-level %s trainbox run --tmpfs /trainbox-test sh look", level).out,
        "shared/late x\n");
    assert_text(sh("unshare -m sh -e host as-level %s trainbox run --read-only sh look", level).out, "");
}

WITH_NAMESPACES(keeps_the_project_and_the_program_in_a_private_tmp)
{
    write_file("setup", "mount -t tmpfs t /tmp; cd /tmp; umask 0; mkdir -p project/sub venv/bin; touch other "
                        "project/train.py\n"
                        "cp /bin/sh venv/bin/interpreter; cd $1; shift; \"$@\"; ls /tmp | grep -c new\n");
    write_file("script", WRITABLE "touch /tmp/new; echo /tmp/* /tmp/project/*; writable /tmp/project");
    const char *run =
        textf("as-level %s trainbox run --read-only /tmp/venv/bin/interpreter $SCRATCH/script", level);
    assert_text(sh("unshare -m sh -e setup project/sub %s", run).out,
                "/tmp/new /tmp/project /tmp/venv /tmp/project/sub /tmp/project/train.py\n0\n");
    assert_contains(sh("unshare -m sh -e setup . %s", run).out, "/tmp/new /tmp/other /tmp/project ");
}

Test(view, closes_the_kernels_settings_to_uid_0)
{
    need_root();
    const char *script =
        "printf name >/proc/self/comm; for f in /proc/sys/kernel/hostname /proc/irq/default_smp_affinity "
        "/sys/kernel/mm/transparent_hugepage/enabled; do if [ -w $f ]; then printf .; fi; done";
    assert_text(run_script("root", "--cap-drop ALL", script), "...");
    assert_text(run_script("root", "--cap-drop ALL --read-only", script), "");
}

/* The nodes are stand-ins: no driver has major 60, and the "GPU" is a null device. */
Test(view, closes_disks_but_not_gpus_or_terminals)
{
    need_root();
    make_folders("dev other");
    write_file(
        "setup",
        "mount -t tmpfs t other; mknod other/disk b 60 0; mount -t tmpfs t dev; cd dev; mkdir pts shm disks\n"
        "mount -t devpts t pts; mknod -m 666 null c 1 3; mknod -m 666 ptmx c 5 2; mknod -m 600 nvidia0 c 1 "
        "3\n"
        "mknod -m 600 disks/a b 60 0; mknod -m 600 raw c 60 0; cd ..; mount --rbind dev /dev; exec \"$@\"\n");
    write_file("script", "python3 -c 'import os; os.openpty()' && echo >/dev/nvidia0 && echo works; for d in "
                         "/dev/disks/a /dev/raw other/disk; do true >$d; done");
    const struct outcome open = sh("unshare -m sh -e setup trainbox run --cap-drop ALL sh script");
    cr_assert_eq(occurrences(open.err, "No such device or address"), 3, "%s", open.err);
    const struct outcome closed =
        sh("unshare -m sh -e setup trainbox run --cap-drop ALL --read-only sh script");
    assert_text(closed.out, "works\n");
    cr_assert_eq(occurrences(closed.err, "Permission denied"), 3, "%s", closed.err);
}

WITH_NAMESPACES(has_a_working_loopback_and_nothing_else)
{
    assert_text(
        run_script(level, "--network none",
                   "python3 -c \"import socket as s; l = s.create_server(('127.0.0.1', 0)); "
                   "s.create_connection(l.getsockname()); print('connected')\"; tail -n +2 /proc/net/route"),
        "connected\n");
}

Test(view, refuses_isolation_that_it_cannot_give)
{
    need_root();
    const char *const flags[] = {"--read-only", "--network none", "--tmpfs /mnt", "-v /usr:/mnt"};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        assert_status(sh("as-level unprivileged trainbox run %s -- true", flags[i]), 125);
}
