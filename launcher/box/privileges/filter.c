#include "box/privileges/filter.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "box/privileges/capabilities.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>

static const struct sock_filter deny_list[] = {
#include "deny-list.inc"
};

/* The compiled list returns TRACE(N) for a call that belongs to capability N. This turns that into ALLOW if
 * the capability is in `lifted`, and otherwise into EPERM. */
static struct sock_filter resolve_denial(struct sock_filter step, uint64_t lifted)
{
    if (step.code == (BPF_RET | BPF_K) && (step.k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE)
        step.k =
            lifted & CAPABILITY(step.k & SECCOMP_RET_DATA) ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EPERM;
    return step;
}

void filter_default(uint64_t lifted, struct sock_fprog *filter)
{
    filter->len = COUNT_OF(deny_list);
    filter->filter = xcalloc(COUNT_OF(deny_list), sizeof deny_list[0]);
    for (size_t i = 0; i < COUNT_OF(deny_list); i++)
        filter->filter[i] = resolve_denial(deny_list[i], lifted);
}

bool filter_load(const struct sock_fprog *filter, struct error *err)
{
    /* Without SPEC_ALLOW, kernels before 5.16 turn on speculation defences that slow all of the job's code.
     * gVisor does not know the flag. */
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, filter) == 0 ||
        (errno == EINVAL && syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter) == 0))
        return true;
    fail_errno(err, "cannot load the seccomp filter");
    return fail_advising(err, "--seccomp off runs without one");
}

void filter_free(struct sock_fprog *filter)
{
    free(filter->filter);
    *filter = (struct sock_fprog){0};
}
