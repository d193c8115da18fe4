/* The list of a job's processes, read from a folder in place of /proc. */
#include "proc/job.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/stat.h>

struct row {
    pid_t pid, parent;
    const char *name;
};

enum { INIT = 10 };

static const struct row rows[] = {
    {11, INIT, JOB_PARENT_NAME}, {12, 11, "main"},      {13, 12, "worker"},        {14, 13, "helper"},
    {20, INIT, "orphan"},        {21, 20, "of-orphan"}, {22, 21, JOB_PARENT_NAME}, /* of a box in the job */
};

static char root[] = "/tmp/trainbox-job.XXXXXX";

static void make_proc(void)
{
    cr_assert(mkdtemp(root));
    proc_set_root(root);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        cr_assert_eq(mkdir(proc_path(rows[i].pid, "").text, 0700), 0);
        FILE *stat = fopen(proc_path(rows[i].pid, "stat").text, "w");
        cr_assert(stat);
        fprintf(stat, "%d (%s) S %d 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 0 0 0\n", rows[i].pid, rows[i].name,
                rows[i].parent);
        fclose(stat);
    }
}

static void remove_proc(void)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        unlink(proc_path(rows[i].pid, "stat").text);
        rmdir(proc_path(rows[i].pid, "").text);
    }
    rmdir(root);
}

TestSuite(job, .init = make_proc, .fini = remove_proc);

/* `expected` has "PID<PARENT " for each process. */
static void check_list(void (*lister)(pid_t, struct processes *), const char *expected)
{
    CLEANUP(processes_free) struct processes list = {0};
    CLEANUP(text_free) struct text listed = {0};
    lister(INIT, &list);
    for (size_t i = 0; i < list.count; i++)
        text_printf(&listed, "%d<%d ", list.items[i].pid, list.items[i].parent);
    cr_assert_str_eq(text_string(&listed), expected);
}

Test(job, is_listed_breadth_first_without_trainbox_parent)
{
    check_list(job_processes, "12<10 20<10 13<12 21<20 14<13 22<21 ");
    check_list(job_topmost, "12<10 20<10 ");
}
