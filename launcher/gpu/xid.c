#include "gpu/xid.h"

#include "base/cleanup.h"
#include "gpu/survey.h"

#include <fcntl.h>

/* A kernel that logs without pause must not hold up the end of a run. */
enum { MOST_READS = 10000, FELL_OFF_THE_BUS = 79 };

static const struct xid known[] = {
    {13, .meaning = "a graphics engine exception"},
    {31, .meaning = "a GPU page fault"},
    {48, .meaning = "a double-bit ECC error", .is_hardware = true},
    {64, .meaning = "bad memory that could not be retired", .is_hardware = true},
    {74, .meaning = "an NVLink error", .is_hardware = true},
    {FELL_OFF_THE_BUS, .meaning = "it fell off the bus", .is_hardware = true},
    {94, .meaning = "a contained ECC error", .is_hardware = true},
    {95, .meaning = "an uncontained ECC error", .is_hardware = true},
    {109, .meaning = "a context switch timed out", .is_hardware = true},
    {119, .meaning = "its firmware timed out", .is_hardware = true},
    {120, .meaning = "an error in its firmware", .is_hardware = true},
};

int xid_log_open(void)
{
    cleanup_close int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    return log >= 0 && lseek(log, 0, SEEK_END) >= 0 ? take_descriptor(&log) : -1;
}

/* A line is "4,812,9300211,-;NVRM: Xid (PCI:0000:3b:00): 31, pid=4242, name=python, ...". Its first number is
 * below 8 only if the kernel wrote it. The name is the job's choice, so nothing after it is looked at. */
bool xid_parse(const char *line, struct xid *xid)
{
    const char *message = strchr(line, ';');
    if (!message || line[0] < '0' || line[0] > '7' || line[1] != ',')
        return false;
    const char *after_gpu = strstr(message, "): ");
    char *rest = NULL;
    uint64_t number = 0;
    if (starts_with(message, ";NVRM: Xid (") && after_gpu)
        number = strtoull(after_gpu + strlen("): "), &rest, 10);
    else if (starts_with(message, ";NVRM: GPU ") && strstr(message, "has fallen off the bus"))
        number = FELL_OFF_THE_BUS;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].number == number) {
            *xid = known[i];
            xid->address = pci_address_find(message);
            if (rest && starts_with(rest, ", pid="))
                xid->pid = (pid_t)strtol(rest + strlen(", pid="), NULL, 10);
            return xid->address != 0;
        }
    return false;
}

void xid_log_read(int log, struct xids *xids)
{
    for (int reads = 0; log >= 0 && reads < MOST_READS; reads++) {
        char record[8192];
        const ssize_t length = read(log, record, sizeof record - 1);
        /* EPIPE only says that some lines were overwritten. */
        if (length == 0 || (length < 0 && errno != EPIPE))
            return;
        record[length > 0 ? length : 0] = '\0';
        struct xid xid;
        for (char *rest = record, *line; (line = strsep(&rest, "\n"));)
            if (xid_parse(line, &xid))
                LIST_APPEND(xids, xid);
    }
}
