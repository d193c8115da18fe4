/* Under --user, a profile that was found cannot use root's rights through its mounts. */
#include "support/shell.h"

#define RUN "cd project && trainbox run -u 4242"

static void make_project(const char *profile)
{
    need_root();
    assert_status(sh("rm -rf project outside; umask 022; mkdir -p project/data outside; "
                     "ln -s $PWD/outside project/data/link; touch project/file project/trainbox.yaml"),
                  0);
    write_file("project/trainbox.yaml", profile);
}

Test(found_mounts, root_makes_no_mount_point_outside_the_folder)
{
    const char *const profiles[] = {
        textf("tmpfs: %s/outside/new", scratch()),
        textf("volume: ./data:%s/outside/new/deeper", scratch()),
        textf("volume: ./file:%s/outside/new", scratch()),
        "tmpfs: ./data/link/new",
        "volume: ./data:/mnt\ntmpfs: /mnt/link/new",
    };
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++) {
        make_project(profiles[i]);
        const struct outcome refused = sh(RUN " true");
        assert_status(refused, 125);
        assert_contains(refused.err, "name it with --profile");
        assert_prints(sh("ls outside"), "");
        assert_prints(sh(RUN " --profile trainbox.yaml ls ../outside"), "new\n");
    }
}

Test(found_mounts, harmless_mounts_work)
{
    make_project(
        textf("volume: [./data:/trainbox-data, ./data:/mnt]\n"
              "tmpfs: [./a/b, /trainbox-data/c, /mnt/d, /opt/trainbox-e/f, /srv, /srv/g/h, %s/open/i/j]",
              scratch()));
    assert_prints(
        sh("mkdir -m 1777 open; " RUN " -v data:$OLDPWD/outside/mine "
           "sh -c 'touch a/b/1 /trainbox-data/c/2 /mnt/d/3 /opt/trainbox-e/f/4 /srv/g/h/5 ../open/i/j/6 && "
           "ls ../outside'"),
        "mine\n");
    assert_status(sh("test -e /trainbox-data || test -e /opt/trainbox-e"), 1);
}

Test(found_mounts, a_tmpfs_cannot_feed_a_setuid_program)
{
    make_project("tmpfs: /mnt");
    assert_prints(sh(RUN " grep NoNewPrivs /proc/self/status"), "NoNewPrivs:\t1\n");
    assert_prints(sh(RUN " --profile trainbox.yaml grep NoNewPrivs /proc/self/status"), "NoNewPrivs:\t0\n");
}
