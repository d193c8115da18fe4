/* Prints the default seccomp filter as C initialisers, so that no launch pays for compiling it.
 * It runs on the build machine and prints every architecture's filter; the preprocessor picks one.
 *
 * Each denial is compiled as TRACE(capability). box/privileges/filter.c turns that into EPERM, or allows the
 * call where --cap-add names the capability. */
#include "base/cleanup.h"

#include <err.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

static const struct denial {
    uint16_t capability;
    const char *calls[16];
} denials[] = {
    /* A job without this capability could get it in a user namespace, and there mount its cgroup writable. */
    {CAP_SYS_ADMIN,
     {"mount", "umount", "umount2", "pivot_root", "fsopen", "fspick", "fsconfig", "fsmount", "open_tree",
      "open_tree_attr", "move_mount", "mount_setattr"}},
    {CAP_SYS_ADMIN, {"setns", "swapon", "swapoff", "sethostname", "setdomainname"}},
    {CAP_SYS_MODULE, {"init_module", "finit_module", "delete_module"}},
    {CAP_SYS_BOOT, {"reboot", "kexec_load", "kexec_file_load"}},
    {CAP_SYS_TIME, {"settimeofday", "clock_settime", "clock_settime64", "stime"}},
    {CAP_SYS_RAWIO, {"iopl", "ioperm"}},
    {CAP_SYS_PACCT, {"acct"}},
    {CAP_DAC_READ_SEARCH, {"open_by_handle_at"}},
};

/* These type into the terminal, and the shell outside the box would run what they typed. */
static const uint32_t denied_ioctls[] = {TIOCSTI, TIOCLINUX};

static const struct architecture {
    const char *macro;
    uint32_t abis[4];
} architectures[] = {
    {"__x86_64__", {SCMP_ARCH_X86_64, SCMP_ARCH_X86, SCMP_ARCH_X32}},
    {"__aarch64__", {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM}},
};

static void must(int result, const char *what)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s: libseccomp's error %d", what, -result);
}

static void deny(scmp_filter_ctx filter, const struct denial *denial)
{
    for (const char *const *name = denial->calls; *name; name++) {
        /* A call that is newer than this libseccomp is left to the kernel's check of the capability. */
        const int call = seccomp_syscall_resolve_name(*name);
        if (call != __NR_SCMP_ERROR)
            must(seccomp_rule_add(filter, SCMP_ACT_TRACE(denial->capability), call, 0), *name);
    }
}

static scmp_filter_ctx build(const struct architecture *architecture)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    must(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2),
         "a binary tree"); /* quicker to load and to run */
    must(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), architecture->macro);
    for (const uint32_t *abi = architecture->abis; *abi; abi++)
        must(seccomp_arch_add(filter, *abi), architecture->macro);
    for (size_t i = 0; i < COUNT_OF(denials); i++)
        deny(filter, &denials[i]);
    /* The kernel ignores the upper half of a request, so the filter must too. */
    for (size_t i = 0; i < COUNT_OF(denied_ioctls); i++)
        must(seccomp_rule_add(filter, SCMP_ACT_TRACE(CAP_SYS_ADMIN), SCMP_SYS(ioctl), 1,
                              SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, denied_ioctls[i])),
             "ioctl");
    return filter;
}

static void print(scmp_filter_ctx filter)
{
    FILE *program = tmpfile();
    if (!program)
        err(EXIT_FAILURE, "tmpfile");
    must(seccomp_export_bpf(filter, fileno(program)), "export");
    rewind(program);
    for (struct sock_filter step; fread(&step, sizeof step, 1, program) == 1;)
        printf("{0x%02x, %u, %u, 0x%08x},\n", step.code, step.jt, step.jf, step.k);
    fclose(program);
}

int main(void)
{
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        printf("#%s defined %s\n", i == 0 ? "if" : "elif", architectures[i].macro);
        scmp_filter_ctx filter = build(&architectures[i]);
        print(filter);
        seccomp_release(filter);
    }
    puts("#else\n#error \"add this architecture to tools/compile-filter.c\"\n#endif");
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
