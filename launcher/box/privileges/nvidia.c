#include "box/privileges/nvidia.h"

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"

#define DRIVER "/proc/driver/nvidia/version"
#define DEVICE "/dev/nvidia-uvm"
/* CUDA runs it from this path too. It is not looked up on PATH, because trainbox may be root. */
#define LOADER "/usr/bin/nvidia-modprobe"
#define TIMEOUT_MS (10 * SECOND_MS)

/* The loader is setuid, so it gets none of the caller's variables. */
static void run_loader(const void *context, int output)
{
    (void)context;
    char *const environment[] = {(char[]){"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, NULL};
    if (child_redirect(output))
        execle(LOADER, LOADER, "-u", "-c=0", (char *)NULL, environment);
}

void nvidia_load_uvm(void)
{
    if (access(DRIVER, F_OK) != 0 || access(DEVICE, F_OK) == 0 || access(LOADER, X_OK) != 0)
        return;
    CLEANUP(text_free) struct text output = {0};
    if (child_run(run_loader, NULL, TIMEOUT_MS, &output) == CHILD_KILLED)
        log_warning("gave up on `" LOADER
                    " -u -c=0` after %s, so CUDA will probably not start; `dmesg` may say "
                    "what is wrong with the driver",
                    format_duration(TIMEOUT_MS).text);
    else /* If it failed, it would have failed for the bare job too, as in a container that has no GPU. */
        log_verbose("ran " LOADER ", and " DEVICE " is %s",
                    access(DEVICE, F_OK) == 0 ? "there" : "still missing");
}
