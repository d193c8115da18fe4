/* Each way of installing, tried outside the checkout, and the static binary where there is nothing else. */
#include "support/release.h"

#define DIST "$BUILD_FOLDER/dist"

TestSuite(install, HEAVY);

static void need_release_files(void)
{
    need_root();
    need("command -v dpkg-deb", "`make dist` needs dpkg");
    make_once("dist");
}

static void assert_trains(const char *trainbox)
{
    const struct outcome run =
        sh("as-level root %s run --profile pytorch --shm 15g -- dataloader.py", trainbox);
    assert_status(run, 0);
    assert_text(run.out, "trained on 6 batches\n");
}

Test(install, from_the_deb)
{
    need_release_files();
    assert_status(sh("mkdir -p root/var/lib/dpkg && dpkg --root=$PWD/root --log=/dev/null "
                     "-i " DIST "/*_" TRAINBOX_VERSION "_$(dpkg --print-architecture).deb"),
                  0);
    assert_trains("root/usr/bin/trainbox");
    assert_contains(sh("man -l root/usr/share/man/man1/trainbox.1.gz").out, "--shm");
    assert_status(sh("dpkg --root=$PWD/root --log=/dev/null --purge trainbox && ! test -e root/usr"), 0);
}

Test(install, from_the_tarball)
{
    need_release_files();
    assert_status(sh("cd " DIST " && sha256sum --check SHA256SUMS"), 0);
    assert_status(sh("tar --strip-components=1 -xf " DIST "/*-" TRAINBOX_VERSION
                     "-linux-$(dpkg --print-architecture).tar.gz"),
                  0);
    assert_trains("bin/trainbox");
    assert_text(sh("ls share/doc/trainbox/licenses | grep ^lib | sed 's/-[0-9]*$//' | xargs").out,
                "libbz2 libc6 libcap libcgroup libdw libelf libgcc libiberty libjansson liblzma libseccomp "
                "libyaml\n");
    assert_text(sh("find bin/trainbox -size -3000000c").out, "bin/trainbox\n");
}

Test(install, from_a_clone)
{
    need_root();
    need("git -C $CHECKOUT rev-parse", "not a git checkout of this user's");
    const char *make = MAKE " -C clone CFLAGS=-O1 PREFIX=/opt/ml DESTDIR=\"$PWD/the root\" %s";
    assert_status(sh("git clone -q file://$CHECKOUT clone"), 0);
    assert_status(sh(make, "install"), 0);
    assert_trains("'the root/opt/ml/bin/trainbox'");
    assert_text(sh("find 'the root' -type f | wc -l").out, "5\n");
    assert_status(sh(make, "uninstall"), 0);
    assert_text(sh("find 'the root' -type f").out, "");
}

static void assert_runs_in_image(const char *name, const char *command, const char *expected)
{
    const struct outcome run = sh("cp $(command -v trainbox-static) image/trainbox && "
                                  "tar -C image -c . | private-docker import - %s >/dev/null && "
                                  "private-docker run --rm --network none %s /trainbox run --shm 2g -- %s",
                                  name, name, command);
    assert_status(run, 0);
    assert_text(run.out, expected);
}

Test(install, the_static_binary_runs_in_an_empty_image)
{
    need_docker_engine();
    sh("mkdir image");
    assert_runs_in_image("empty", "/trainbox --version", "trainbox " TRAINBOX_VERSION "\n");
}

Test(install, the_static_binary_serves_a_musl_job)
{
    need_docker_engine();
    need("command -v musl-gcc", "needs musl-tools; run `make deps-all`");
    write_file("job.c", "#include <fcntl.h>\n#include <stdio.h>\n#include <sys/mman.h>\n"
                        "int main(void) { int fd = shm_open(\"/big\", O_RDWR | O_CREAT, 0600);\n"
                        "return posix_fallocate(fd, 0, 100 << 20) || puts(\"allocated\") < 0; }\n");
    assert_status(
        sh("mkdir -p image/lib && musl-gcc -o image/job job.c && cp -L /lib/ld-musl-*.so.1 image/lib"), 0);
    assert_runs_in_image("musl", "/job", "allocated\n");
    cr_assert_neq(sh("private-docker run --rm --network none musl /job").status, 0);
}

Test(install, the_cross_build_runs_on_aarch64)
{
    need("test -d $TEST_TOOLS/arm64", "needs the arm64 libraries; run `make deps-all` on Debian");
    make_once("static-arm64");
    write_file("script", "uname -m\n"
                         "trainbox run --shm 15g -- df -h /dev/shm\n"
                         "trainbox run -- grep Seccomp: /proc/self/status\n"
                         "trainbox run --memory 32m --shm host -- tail /dev/zero; echo hog: $?\n"
                         "trainbox run -- trainbox run --userns host --shm 3g -- sh -c 'df -h /dev/shm; "
                         "ls -l $(mktemp /dev/shm/XXXXXX)'\n");
    const struct outcome run = sh("arm64-guest $BUILD_FOLDER/arm64/trainbox-static script");
    static const char *const expected[] = {"aarch64\n", " 15.0G ", "Seccomp:\t2",
                                           "hog: 137",  " 3.0G ",  "-> /proc/"};
    for (size_t i = 0; i < sizeof expected / sizeof expected[0]; i++)
        assert_contains(run.out, expected[i]);
}
