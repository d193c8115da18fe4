#include "proc/job.h"

void job_processes(pid_t init, struct processes *list)
{
    process_descendants(init, list);
}

void job_topmost(pid_t init, struct processes *list)
{
    process_children(init, list);
}
