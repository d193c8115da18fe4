#include "proc/footprint.h"

#include "base/alloc.h"
#include "base/amount.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "proc/descriptors.h"
#include "proc/meminfo.h"
#include "proc/traffic.h"

enum { MOST_SHM_ENTRIES = 100000, LONGEST_SMAPS = 256 << 20 };

struct meter meter_create(const struct shm_folder *shm)
{
    return (struct meter){.shm = *shm, .foreign_shm = shm->is_private ? 0 : shm_space(shm).used};
}

struct statm {
    char line[160];
};

/* Once its first thread has ended, a process shows its memory only under the others. */
static pid_t memory_holder(const struct process *process)
{
    cleanup_dir DIR *threads = process->state == 'Z' ? opendir(proc_path(process->pid, "task").text) : NULL;
    for (pid_t thread; next_pid(threads, &thread);)
        if (thread != process->pid)
            return thread;
    return process->pid;
}

static struct statm read_statm(pid_t pid)
{
    struct statm statm;
    read_into(AT_FDCWD, proc_path(pid, "statm").text, statm.line, sizeof statm.line);
    return statm;
}

/* Adds up the "Anonymous:" lines, of which each mapping has one. */
static bool read_mapped_heap(pid_t pid, uint64_t *heap)
{
    CLEANUP(text_free) struct text smaps = {0};
    if (!read_file(AT_FDCWD, proc_path(pid, "smaps").text, LONGEST_SMAPS, &smaps))
        return false;
    for (const char *line = smaps.data; (line = strstr(line, "\nAnonymous:"));)
        *heap += bytes_in_field(++line, "Anonymous");
    return true;
}

/* What is resident, less mapped files and shared memory. gVisor's statm gives only the sum, and 0 for the
 * other columns. On Linux `data` is never 0, because it includes the stack. */
static bool read_heap(const struct process *process, uint64_t *heap)
{
    enum { SIZE, RESIDENT, SHARED, TEXT, LIBRARIES, DATA, COLUMNS };
    const pid_t holder = memory_holder(process);
    struct statm statm = read_statm(holder);
    uint64_t pages[COLUMNS];
    char *next = statm.line;
    for (size_t i = 0; i < COLUMNS; i++)
        pages[i] = strtoull(next, &next, 10);
    *heap = 0;
    if (pages[RESIDENT] > 0 && pages[DATA] == 0)
        return read_mapped_heap(holder, heap);
    *heap = excess(pages[RESIDENT], pages[SHARED]) * (uint64_t)getpagesize();
    return next != statm.line;
}

/* A heap that cannot be read is not charged to the job. */
static uint64_t resident_heap(const struct process *process)
{
    uint64_t heap = 0;
    read_heap(process, &heap);
    return heap;
}

/* The job cannot hold more than the whole machine does. This catches what a host's figures for single
 * processes and files overstate: gVisor counts a page in each process that shares it, and a sparse file at
 * its full size. */
static struct footprint within_machine(struct footprint job)
{
    const struct meminfo machine = meminfo_read();
    if (machine.held > 0) {
        job.shared = MIN(job.shared, machine.shared + excess(machine.swap, machine.free_swap));
        job.heap = MIN(job.heap, excess(machine.held, machine.shared));
    }
    return job;
}

static uint64_t listed_shared_memory(const struct meter *meter, uint64_t brokered)
{
    return brokered + (meter->shm.is_private ? shm_space(&meter->shm).used : meter->own_files);
}

/* A cheap guess from resident sizes. It assumes that each child shares as many pages as it can with its
 * parent. */
static struct footprint guess(const struct meter *meter, const struct processes *job, uint64_t brokered)
{
    struct footprint sum = {.shared = listed_shared_memory(meter, brokered)};
    cleanup_free uint64_t *heaps = xcalloc(job->count, sizeof *heaps);
    for (size_t i = 0, parent = 0; i < job->count; i++) {
        const bool topmost = job->items[i].parent == job->items[0].parent;
        while (!topmost && parent < i && job->items[parent].pid != job->items[i].parent)
            parent++;
        const uint64_t inherited = topmost ? 0 : heaps[parent];
        sum.incomplete |= !read_heap(&job->items[i], &heaps[i]) && process_is_alive(&job->items[i]);
        sum.heap += excess(heaps[i], inherited);
        sum.heap_apart += heaps[i];
    }
    return sum;
}

struct footprint meter_estimate(const struct meter *meter, const struct processes *job, uint64_t brokered)
{
    const struct footprint now = guess(meter, job, brokered);
    struct footprint estimate = meter->measured;
    estimate.heap = MIN(excess(estimate.heap + now.heap, meter->guessed.heap), now.heap_apart);
    estimate.shared = MAX(excess(estimate.shared + now.shared, meter->guessed.shared), now.shared);
    estimate.heap_apart = now.heap_apart;
    estimate.incomplete = now.incomplete;
    return within_machine(estimate);
}

bool meter_plainly_exceeds(struct meter *meter, const struct processes *job, uint64_t brokered,
                           uint64_t limit)
{
    uint64_t heap = 0;
    for (size_t i = 0; i < job->count; i++) {
        const struct process *process = &job->items[i];
        const uint64_t own = process_resident_bytes(process) > heap ? resident_heap(process) : 0;
        heap = MAX(heap, own);
    }
    const uint64_t shared = meter->shm.is_private ? listed_shared_memory(meter, brokered) : 0;
    if (heap + shared <= limit)
        return false;
    const struct footprint least = within_machine((struct footprint){.heap = heap, .shared = shared});
    if (footprint_total(&least) <= limit)
        return false;
    meter->measured = meter_estimate(meter, job, brokered);
    meter->measured.heap = MAX(meter->measured.heap, least.heap);
    return true;
}

/* Between vfork and exec a child runs in its parent's memory, which would then be counted twice. */
static bool borrows_memory(const struct process *process)
{
    return equal(read_statm(process->pid).line, read_statm(process->parent).line);
}

static uint64_t parent_heap(const struct process *process)
{
    return resident_heap(&(struct process){.pid = process->parent});
}

/* The process's proportional share of memory, from smaps_rollup. If that cannot be read, as for another
 * user's process or in gVisor, count only what it has more than its parent. */
static struct footprint read_share(const struct process *process)
{
    char lines[2048];
    if (borrows_memory(process))
        return (struct footprint){0};
    if (!read_into(AT_FDCWD, proc_path(memory_holder(process), "smaps_rollup").text, lines, sizeof lines) ||
        !strstr(lines, "Pss_Anon:"))
        return (struct footprint){.heap = excess(resident_heap(process), parent_heap(process))};
    const uint64_t heap = bytes_in_field(lines, "Pss_Anon"), mapped = bytes_in_field(lines, "Pss_Shmem");
    return (struct footprint){
        .heap = heap,
        .shared = mapped,
        .swap = bytes_in_field(lines, "SwapPss"),
        .huge = MIN(heap, bytes_in_field(lines, "AnonHugePages")) +
                MIN(mapped, bytes_in_field(lines, "ShmemPmdMapped")),
    };
}

/* If a process frees shared pages during the walk, the processes read after it get larger shares, and the
 * pages count twice. So a second pass cuts each share to what the process still has. */
static struct footprint add_up_shares(const struct processes *job)
{
    struct footprint sum = {0};
    cleanup_free struct footprint *shares = xcalloc(job->count, sizeof *shares);
    for (size_t i = 0; i < job->count; i++)
        shares[i] = read_share(&job->items[i]);
    for (size_t i = 0; i < job->count; i++) {
        const uint64_t heap = resident_heap(&job->items[i]);
        sum.heap += MIN(shares[i].heap, heap);
        sum.shared += heap > 0 ? shares[i].shared : 0;
        sum.swap += heap > 0 ? shares[i].swap : 0;
        sum.huge += shares[i].huge;
    }
    return sum;
}

struct segment {
    ino_t inode;
    bool is_memfd;
    uint64_t bytes;
};

struct segments {
    struct segment *items;
    size_t count;
};

static int compare_segments(const void *left, const void *right)
{
    const struct segment *a = left, *b = right;
    return a->inode != b->inode ? (a->inode > b->inode) - (a->inode < b->inode) : a->is_memfd - b->is_memfd;
}

/* Lists the memfds and the new files in /dev/shm that a process has open. No other file gets a stat(), which
 * could hang. */
static void list_open_segments(const struct meter *meter, pid_t pid, struct segments *segments)
{
    CLEANUP(descriptors_close) struct descriptors walk = descriptors_open(pid);
    while (descriptors_next(&walk)) {
        struct stat status;
        const bool is_memfd = starts_with(walk.target.text, "/memfd:");
        if ((is_memfd || starts_with(walk.target.text, "/dev/shm/")) &&
            fstatat(dirfd(walk.folder), walk.name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            (is_memfd || shm_file_is_new(&meter->shm, &status)))
            LIST_APPEND(segments, ((struct segment){status.st_ino, is_memfd, allocated_bytes(&status)}));
    }
}

struct open_segments {
    uint64_t memfds, files;
};

static struct open_segments add_up_open_segments(const struct meter *meter, const struct processes *job)
{
    struct segments segments = {0};
    struct open_segments sum = {0};
    for (size_t i = 0; i < job->count; i++)
        list_open_segments(meter, job->items[i].pid, &segments);
    if (segments.count > 0)
        qsort(segments.items, segments.count, sizeof *segments.items, compare_segments);
    for (size_t i = 0; i < segments.count; i++)
        if (i == 0 || compare_segments(&segments.items[i - 1], &segments.items[i]) != 0)
            *(segments.items[i].is_memfd ? &sum.memfds : &sum.files) += segments.items[i].bytes;
    free(segments.items);
    return sum;
}

static void add_size(const struct shm_file *file, void *sum)
{
    *(uint64_t *)sum += allocated_bytes(&file->status) / MAX(file->status.st_nlink, 1);
}

/* In a shared /dev/shm, a new file may be another job's. Growth counts only as far as this job has written
 * to something other than a disk meanwhile, or has the files open. */
static void attribute_files(struct meter *meter, const struct processes *job, uint64_t open_files)
{
    uint64_t files = 0, written = 0;
    shm_visit_new_files(&meter->shm, MOST_SHM_ENTRIES, add_size, &files);
    for (size_t i = 0; i < job->count; i++) {
        const struct writes writes = process_writes(job->items[i].pid);
        written += excess(writes.all, writes.to_disk);
    }
    const uint64_t gained = MIN(excess(files, meter->new_files), excess(written, meter->written));
    const uint64_t kept = excess(meter->own_files, excess(meter->new_files, files));
    meter->own_files = MIN(MAX(kept + gained, open_files), files);
    meter->new_files = files;
    meter->written = written;
}

/* Shared memory is seen in three ways that overlap: mapped, open, and by name. The largest view counts. */
void meter_measure(struct meter *meter, const struct processes *job, uint64_t brokered)
{
    struct footprint sum = add_up_shares(job);
    const struct open_segments open = add_up_open_segments(meter, job);
    if (!meter->shm.is_private)
        attribute_files(meter, job, open.files);
    const uint64_t unmapped = MAX(listed_shared_memory(meter, 0), open.files) + MAX(brokered, open.memfds);
    meter->guessed = guess(meter, job, brokered);
    sum.shared = MAX(excess(sum.shared, meter->foreign_shm), unmapped);
    sum.heap_apart = meter->guessed.heap_apart;
    sum.incomplete = meter->guessed.incomplete;
    meter->measured = within_machine(sum);
}
