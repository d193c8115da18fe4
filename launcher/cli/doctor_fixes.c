#include "cli/doctor_fixes.h"

#include "base/file.h"

#include <stdlib.h>
#include <unistd.h>

static bool file_says(const char *path, uint64_t expected)
{
    uint64_t value = 0;
    return read_number(AT_FDCWD, path, &value) && value == expected;
}

static bool in_container(void)
{
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
           getenv("KUBERNETES_SERVICE_HOST") || getenv("container");
}

const char *namespace_fix(enum feature feature)
{
    if (in_container() && feature == FEATURE_SHM)
        return "start the container with `docker run --shm-size 15g`, or in Kubernetes mount an emptyDir "
               "volume with `medium: Memory` on /dev/shm";
    if (in_container())
        return "start the container with `--cap-add SYS_ADMIN --security-opt apparmor=unconfined`, or in "
               "Podman with `--security-opt unmask=ALL`";
    if (file_says("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", 1))
        return "run as root, or have an administrator run `sysctl "
               "kernel.apparmor_restrict_unprivileged_userns=0`";
    if (file_says("/proc/sys/kernel/unprivileged_userns_clone", 0))
        return "run as root, or have an administrator run `sysctl kernel.unprivileged_userns_clone=1`";
    if (file_says("/proc/sys/user/max_user_namespaces", 0))
        return "run as root, or have an administrator run `sysctl user.max_user_namespaces=15000`";
    return "run as root, outside any sandbox: `sudo trainbox run -u \"$USER\" ...`";
}

const char *cgroup_fix(enum feature feature)
{
    if (in_container())
        return "set the limit on the container, with the same flag of `docker run` or a pod's "
               "resources.limits";
    if (feature == FEATURE_CPUSET)
        return "run as root, or have an administrator add `Delegate=cpuset cpu memory pids` to user@.service";
    return "run as root, or in a delegated group: `systemd-run --user --scope -p Delegate=yes trainbox run "
           "...`";
}
