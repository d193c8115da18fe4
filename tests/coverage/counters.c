/* Linked into the programs of `make coverage`. trainbox's processes exec, drop their user or are killed, so
 * counts written at exit would be lost. They are kept in a mapped file instead, in $STAGE/counts. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): LLVM's names */
int __llvm_profile_runtime; /* keeps LLVM's own start-up out, which complains where it cannot write */
void __llvm_profile_initialize_file(void);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

__attribute__((constructor)) static void map_counters(void)
{
    char folder[PATH_MAX], pattern[2 * PATH_MAX], boot[9] = "";
    snprintf(folder, sizeof folder, "%s/counts", getenv("STAGE") ? getenv("STAGE") : "");
    if (access(folder, W_OK) != 0)
        return;
    /* A guest has its own page cache, and would write over the host's counts in a shared file. */
    FILE *id = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (id) {
        fgets(boot, sizeof boot, id);
        fclose(id);
    }
    snprintf(pattern, sizeof pattern, "%s/%s-%%1m%%c.profraw", folder, boot);
    setenv("LLVM_PROFILE_FILE", pattern, 1);
    const mode_t mask = umask(0);
    __llvm_profile_initialize_file();
    umask(mask);
    unsetenv("LLVM_PROFILE_FILE");
    unsetenv("__LLVM_PROFILE_RT_INIT_ONCE");
}
