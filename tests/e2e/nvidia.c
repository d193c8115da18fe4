/* What CUDA needs from outside the box, with stand-ins for the driver and its programs. */
#include "support/shell.h"

TestSuite(nvidia, .init = need_root);

#define HAS_DEVICE "test -e /dev/nvidia-uvm"

/* Like the real one, it works only with the powers of its caller: in the first user namespace, with
 * SYS_MODULE still to be gained. It appends its arguments and $SECRET to the device. */
static void write_loader(void)
{
    write_file("loader", textf("#!/bin/sh\n"
                               "echo chatter; cat\n"
                               "[ ! -e /proc/self/fd/7 ] || exit\n"
                               "[ \"$(readlink /proc/self/ns/user)\" = '%.*s' ] || exit\n"
                               "grep -q 'NoNewPrivs:.0' /proc/self/status || exit\n"
                               "setpriv --dump | grep -q 'bounding set:.*sys_module' || exit\n"
                               "echo \"$*$SECRET\" >>/dev/nvidia-uvm\n",
                               (int)strlen("user:[4026531837]"), sh("readlink /proc/self/ns/user").out));
}

AT_EACH_LEVEL(nvidia, uvm_is_loaded_before_the_job)
{
    write_loader();
    const char *host = textf("with-nvidia-driver loader as-level %s", level);
    assert_status(sh("%s sh -c 'nvidia-modprobe; " HAS_DEVICE "'", host), 0);
    assert_status(
        sh("%s trainbox run sh -c 'rm /dev/nvidia-uvm; nvidia-modprobe; " HAS_DEVICE " || exit 7'", host), 7);

    /* The second run finds the device. The loader takes no input, holds no descriptor of the caller's, prints
     * nothing and is not found by PATH. */
    assert_status(sh("mkdir decoy && ln -s /bin/false decoy/nvidia-modprobe"), 0);
    const struct outcome boxed =
        sh("echo input | SECRET=x %s sh -c 'PATH=$PWD/decoy:$PATH; trainbox run -q true 7<loader && "
           "trainbox run -q cat - /dev/nvidia-uvm'",
           host);
    assert_prints(boxed, "input\n-u -c=0\n");
    assert_text(boxed.err, "");
}

Test(nvidia, nothing_is_loaded_without_the_driver)
{
    write_loader();
    assert_status(
        sh("with-nvidia-driver loader sh -c 'rm -r /proc/driver/nvidia; trainbox run " HAS_DEVICE "'"), 1);
}

Test(nvidia, a_loader_that_fails_goes_unmentioned)
{
    const struct outcome boxed = sh("with-nvidia-driver /bin/false as-level root trainbox run echo ran");
    assert_prints(boxed, "ran\n");
    assert_text(boxed.err, "");
}

Test(nvidia, a_loader_that_hangs_is_given_up, HEAVY)
{
    write_file("loader", "#!/bin/sh\nexec sleep 600\n");
    const struct outcome boxed = sh("with-nvidia-driver loader as-level root trainbox run echo ran");
    assert_prints(boxed, "ran\n");
    assert_contains(boxed.err, "gave up on `/usr/bin/nvidia-modprobe -u -c=0` after 10s");
    assert_text(survivors(), "");
}

AT_EACH_LEVEL(nvidia, a_private_dev_shm_gets_a_warning_where_mps_runs)
{
    const char *run = textf("CUDA_MPS_PIPE_DIRECTORY=$PWD as-level %s trainbox run", level);
    assert_lacks(sh("%s --shm 1g true", run).err, "MPS");
    assert_status(sh("python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"control\")'"), 0);
    assert_contains(sh("%s --shm 1g true", run).err, "to use MPS, pass --shm host");
    assert_text(sh("%s --shm host true", run).err, "");
    assert_lacks(sh("%s --shm 1g -e CUDA_MPS_PIPE_DIRECTORY=$PWD/none true", run).err, "MPS");
}
