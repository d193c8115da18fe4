/* The wheels and the conda package, installed outside the checkout and with no package index. */
#include "support/release.h"

#define UV "$TEST_TOOLS/packaging/bin/uv --offline --no-cache --no-config"
#define FROM_WHEELS "--no-index --find-links wheels trainbox"
#define FROM_GIT                                                                                             \
    "python3 -m pip --python venv/bin/python install --no-index --no-cache-dir git+file://$CHECKOUT"
#define VERSION_LINE "trainbox " TRAINBOX_VERSION "\n"
#define STEM "trainbox-" TRAINBOX_VERSION

TestSuite(wheel, HEAVY);

static void need_packaging_tools(void)
{
    need("test -d $TEST_TOOLS/packaging", "needs uv and rattler-build; run `make deps-all` with micromamba");
}

/* Copies them to wheels/, where any user can read them. */
static void need_wheels(void)
{
    need("command -v dpkg-query && python3 -c 'import ensurepip, pip, wheel'",
         "run `make deps-all` on Debian");
    make_once("wheel");
    assert_status(sh("install -D -m 644 -t wheels $BUILD_FOLDER/wheels/" STEM "-*.whl"), 0);
}

Test(wheel, an_ordinary_user_trains_from_a_new_virtual_environment)
{
    need_root();
    need_wheels();
    assert_status(sh("as-level user python3 -m venv --system-site-packages venv && "
                     "as-level user venv/bin/pip install " FROM_WHEELS),
                  0);
    assert_status(sh("cmp venv/bin/trainbox $STAGE/bin/trainbox-static"), 0);
    const char *run = "as-level user bash -c '. venv/bin/activate && %s python $STAGE/bin/dataloader.py'";
    cr_assert_neq(sh(run, "").status, 0, "64 MB of /dev/shm were enough");
    assert_prints(sh(run, "command -v trainbox && trainbox run --shm 15g"),
                  textf("%s/venv/bin/trainbox\ntrained on 6 batches\n", scratch()));
    assert_contains(sh("man -M venv/share/man trainbox").out, "--shm");
    assert_status(sh("as-level user venv/bin/pip uninstall -y trainbox"), 0);
    assert_prints(sh("find venv -type f -ipath '*trainbox*'"), "");
}

Test(wheel, make_deps_asks_only_for_what_the_wheel_is_built_from)
{
    const char *asked = "cd $CHECKOUT && " MAKE " --dry-run --assume-old={wheel,demo} %s | grep tools/deps";
    assert_prints(sh(asked, "deps wheel"), "tools/deps wheel\n");
    assert_prints(sh(asked, "deps wheel demo"), "tools/deps test\n");
    /* Where there is no apt-get, it lists the packages. */
    const char *listed =
        sh("mkdir bin && ln -s $(which bash dirname uname) bin && PATH=$PWD/bin $CHECKOUT/tools/deps wheel")
            .out;
    assert_contains(listed, "libcgroup-dev");
    assert_lacks(listed, "torch");
}

Test(wheel, uv_installs_it)
{
    need_packaging_tools();
    need_wheels();
    assert_status(sh(UV " venv --python /usr/bin/python3 && " UV " pip install --python .venv " FROM_WHEELS),
                  0);
    assert_prints(sh(".venv/bin/trainbox run --shm host -- .venv/bin/trainbox --version"), VERSION_LINE);
}

Test(wheel, aarch64_and_musl_machines_get_their_binary)
{
    need("test -d $TEST_TOOLS/arm64", "needs the arm64 libraries; run `make deps-all` on Debian");
    need_wheels();
    static const char *const cases[][2] = {{"manylinux2014_aarch64", "arm64/trainbox-static"},
                                           {"musllinux_1_1_aarch64", "arm64/trainbox-static"},
                                           {"musllinux_1_1_x86_64", "trainbox-static"}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_status(
            sh("python3 -m pip install --platform %1$s --only-binary :all: --target %1$s " FROM_WHEELS
               " && cmp %1$s/bin/trainbox $BUILD_FOLDER/%2$s",
               cases[i][0], cases[i][1]),
            0);
}

Test(wheel, it_is_the_entrypoint_of_an_image)
{
    need_docker_engine();
    need_wheels();
    assert_status(
        sh("in-docker --rm=false --name pip -- sh -c 'python3 -m venv --without-pip /opt/venv && "
           "python3 -m pip --python /opt/venv/bin/python install " FROM_WHEELS "' && "
           "private-docker commit -c 'ENTRYPOINT [\"/opt/venv/bin/trainbox\", \"run\"]' pip from-wheel"),
        0);
    assert_prints(sh("IMAGE=from-wheel in-docker -- --shm 15g sh -c 'cat /proc/1/comm; dataloader.py'"),
                  "trainbox\ntrained on 6 batches\n");
}

/* `wheel unpack` also checks each file against the wheel's RECORD. */
Test(wheel, each_has_the_notices_and_names_the_sources)
{
    need_wheels();
    assert_prints(sh("for wheel in wheels/*; do rm -rf " STEM " && python3 -m wheel unpack $wheel >&2 && ("
                     "cd " STEM "/*.dist-info/licenses && "
                     "ls LICENSE NOTICE licenses/{LGPL-2.1,LGPL-3,GPL-3,libc6*,libgcc*,zlib1g} "
                     "licenses/lib{bz2,cap,cgroup,dw,elf,iberty,jansson,lzma,seccomp,yaml} >&2 && "
                     "grep -oE '^(elfutils|glibc|libcgroup|libiberty|libseccomp)=' SOURCES | xargs"
                     ") || echo \"$wheel lacks one\"; done | uniq"),
                  "elfutils= glibc= libcgroup= libiberty= libseccomp=\n");
}

Test(wheel, it_can_be_linked_again_with_a_changed_library)
{
    need_wheels();
    assert_status(
        sh("python3 -m wheel unpack wheels/*$(uname -m).whl && mkdir mine && "
           "perl -0777 -pe 's/invalid DWARF/altered DWARF/g' $(cc -print-file-name=libdw.a) >mine/libdw.a"),
        0);
    assert_status(sh("sh " STEM "/*.data/data/share/trainbox/relink -L mine"), 0);
    assert_status(sh("grep -q 'altered DWARF' trainbox"), 0);
    assert_prints(sh("./trainbox run --shm host -- ./trainbox --version"), VERSION_LINE);
}

static void need_git_and_a_venv(void)
{
    need("git -C $CHECKOUT rev-parse", "not a git checkout of this user's");
    need("command -v dpkg-query && python3 -c 'import pip'", "run `make deps-all` on Debian");
    assert_status(sh("python3 -m venv --without-pip venv"), 0);
}

Test(wheel, pip_builds_a_git_url)
{
    need_git_and_a_venv();
    assert_status(sh("CC=a-conda-compiler " FROM_GIT), 0);
    assert_prints(sh("venv/bin/trainbox run --shm host -- venv/bin/trainbox --version"), VERSION_LINE);
}

Test(wheel, pip_names_the_packages_that_are_missing)
{
    need_git_and_a_venv();
    assert_status(sh("mkdir dpkg && perl -00 -ne 'print unless /^Package: lib(cgroup|dw)-dev$/m' "
                     "/var/lib/dpkg/status >dpkg/status"),
                  0);
    const struct outcome pip = sh("DPKG_ADMINDIR=$PWD/dpkg " FROM_GIT);
    assert_status(pip, 1);
    assert_contains(pip.err, "sudo apt install libcgroup-dev libdw-dev\n");
    assert_lacks(pip.err, "Traceback");
}

Test(wheel, the_conda_package_installs)
{
    need_packaging_tools();
    make_once("conda");
    assert_status(sh("micromamba create -qy --offline --no-rc -r $PWD/mamba -p $PWD/env "
                     "$BUILD_FOLDER/conda/linux-*/" STEM "-*.conda"),
                  0);
    assert_prints(sh("env/bin/trainbox run --shm host -- env/bin/trainbox --version"), VERSION_LINE);
}
