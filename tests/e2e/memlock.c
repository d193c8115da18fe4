/* `ulimit -l unlimited`, with which scripts for RDMA start. */
#include "support/shell.h"

/* In the guest, because root needs CAP_SYS_RESOURCE for it, which containers lack. */
Test(memlock, can_be_lifted_where_it_can_without_the_box, HEAVY)
{
    need_guest();
    write_file("cases", "ulimit -l 64\n"
                        "try() { \"$@\" sh -c 'ulimit -l unlimited && echo lifted || echo refused'; }\n"
                        "try env\n"
                        "try trainbox run\n"
                        "try trainbox run --user 4242\n"
                        "try trainbox run --cap-drop IPC_LOCK\n"
                        "try trainbox run --ulimit memlock=65536\n"
                        "try as-level user\n"
                        "try as-level user trainbox run --shm 1g\n");
    assert_prints(sh("guest bash cases 2>/dev/null | grep -E '^(lifted|refused)' | xargs"),
                  "lifted lifted refused refused refused refused refused\n");
}
