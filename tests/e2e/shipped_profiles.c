/* Real training under each shipped profile, and what `untrusted` keeps from a job. */
#include "support/shell.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>

static void assert_loader_trains(const char *level, const char *profile)
{
    need_root();
    need("test -e /usr/lib/python3/dist-packages/torch", "Debian's PyTorch is not installed");
    const struct outcome outcome =
        sh("as-level %s trainbox run --profile %s -- opencv-loader.py", level, profile);
    assert_status(outcome, 0);
    assert_text(outcome.out, "trained on 4 batches\n");
}

/* The test has a network of its own, so that torchrun's fixed port is free. PyTorch's optimizers need a
 * user name. */
static void assert_ranks_train(const char *level, const char *profile)
{
    need_root();
    need("test -x $TEST_TOOLS/torch/bin/torchrun", "conda-forge's PyTorch is not installed");
    const struct outcome outcome =
        sh("unshare -n sh -c 'busybox ip link set lo up; exec \"$@\"' - as-level %s "
           "trainbox run -e USER=trainer --profile %s -- "
           "$TEST_TOOLS/torch/bin/torchrun --nproc-per-node 2 $STAGE/bin/gloo-train.py",
           level, profile);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "rank 0 of 2 learnt 3.00\n");
}

#define TRAINS(job, profile, level)                                                                          \
    Test(shipped_profiles, job##_under_##profile##_as_##level, HEAVY)                                        \
    {                                                                                                        \
        assert_##job(#level, #profile);                                                                      \
    }

TRAINS(loader_trains, pytorch, root)
TRAINS(loader_trains, distributed, user)
TRAINS(loader_trains, notebook, root)
TRAINS(loader_trains, untrusted, user)
TRAINS(ranks_train, pytorch, user)
TRAINS(ranks_train, distributed, root)
TRAINS(ranks_train, untrusted, root)

static int listen_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, 8) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    return ntohs(address.sin_port);
}

static void shipped_profiles_untrusted_stays_inside(const char *level)
{
    struct child bystander = start("exec as-level %s echo-signals bystander", level);
    await_output(&bystander, "ready");
    assert_status(sh("mkdir -m 777 out"), 0);
    write_file("script", textf("touch out/file && echo volume; touch outside && echo wrote; true "
                               ">/dev/tcp/127.0.0.1/%d && echo connected; kill -USR1 %d && echo signalled\n",
                               listen_on_loopback(), bystander.pid));
    assert_text(
        sh("as-level %s trainbox run --profile untrusted -v $PWD/out:$PWD/out bash script", level).out,
        "volume\n");
    assert_text(sh("as-level %s bash script", level).out, "volume\nwrote\nconnected\nsignalled\n");
}

AT_LEVEL(shipped_profiles, untrusted_stays_inside, root)
AT_LEVEL(shipped_profiles, untrusted_stays_inside, user)
