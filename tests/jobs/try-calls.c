/* Usage: try-calls native|x86|x32 NAME...
 * Makes each system call with every argument -1, and prints "NAME ERRNO". No pointer, descriptor, flag or
 * magic number has that value, so a call that gets past a filter still does nothing. TIOCSTI and TIOCLINUX
 * stand for those requests of ioctl, made on no descriptor. */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int call(uint32_t abi, int number, long second)
{
#ifdef __x86_64__
    if (abi == SCMP_ARCH_X86) {
        int result = number;
        __asm__ volatile("int $0x80"
                         : "+a"(result)
                         : "b"(-1), "c"(second), "d"(-1), "S"(-1), "D"(-1)
                         : "memory", "r8", "r9", "r10", "r11");
        return result < 0 ? -result : 0;
    }
#endif
    (void)abi;
    return syscall(number, -1L, second, -1L, -1L, -1L, -1L) < 0 ? errno : 0;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(99, "usage: try-calls native|x86|x32 NAME...");
    const uint32_t abi = seccomp_arch_resolve_name(argv[1]);
    for (char **name = argv + 2; *name; name++) {
        const long request = strcmp(*name, "TIOCSTI") == 0     ? TIOCSTI
                             : strcmp(*name, "TIOCLINUX") == 0 ? TIOCLINUX
                                                               : 0;
        const int number = seccomp_syscall_resolve_name_arch(abi, request ? "ioctl" : *name);
        if (number == __NR_SCMP_ERROR)
            errx(99, "no call is named %s", *name);
        if (number < 0) /* this ABI lacks it */
            continue;
        /* The kernel ignores the upper half of a request. */
        const int errnum = call(abi, number, request ? request | 1L << 32 : -1L);
        printf("%s %s\n", *name, errnum ? strerrorname_np(errnum) : "ok");
    }
    return 0;
}
