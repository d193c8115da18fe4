/* The unwinder parses tables that the job controls, so its process must have nothing that is worth taking. */
#include "base/cleanup.h"
#include "proc/native/native.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { SUPERVISORS_FILE = 200 };

/* The unwinder calls this for each frame. In place of libiberty's, it names the frame after what the
 * unwinder's process holds. */
char *cplus_demangle_v3(const char *mangled, int options)
{
    (void)mangled, (void)options;
    return xasprintf("uid %d, gid %d, %d groups, file %s", geteuid(), getegid(), getgroups(0, NULL),
                     fcntl(SUPERVISORS_FILE, F_GETFD) < 0 ? "closed" : "open");
}

Test(unwinder, keeps_neither_roots_ids_nor_the_supervisors_files, .timeout = 60)
{
    const bool is_root = geteuid() == 0 && setgroups(1, &(gid_t){0}) == 0;
    cr_assert_eq(dup2(STDERR_FILENO, SUPERVISORS_FILE), SUPERVISORS_FILE);
    const pid_t job = fork();
    if (job == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(pause());
    }
    struct thread thread = {0};
    while (thread_read(job, &thread) && thread.state != 'S')
        continue;
    CLEANUP(native_stacks_free) struct native_stacks stacks = {0};
    native_stacks_read(&(struct threads){&thread, 1}, &stacks);
    kill(job, SIGKILL);
    waitpid(job, NULL, 0);

    cr_assert(stacks.count == 1 && stacks.items->count > 0);
    const char *held = stacks.items->items->function;
    cr_assert(strstr(held, is_root ? "uid 65534, gid 65534, 0 groups, file closed" : "file closed"), "%s",
              held);
}
