/* What a wait is for. */
#include "dump/snapshot.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "proc/descriptors.h"
#include "proc/traffic.h"

#include <stdio.h>
#include <sys/stat.h>

enum { LONGEST_LOCK_TABLE = 16 << 20 };

/* A line is "1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF". That of a waiter has "->" after the
 * number, and does not match. Only the inode is compared, since overlayfs and btrfs give stat() another
 * device. */
static bool find_lock_holder(const char *path, struct process *holder)
{
    CLEANUP(text_free) struct text table = {0};
    struct stat file;
    if (stat(path, &file) < 0 || !read_file(AT_FDCWD, "/proc/locks", LONGEST_LOCK_TABLE, &table))
        return false;
    for (char *rest = table.data; rest;) {
        char pid_digits[16], inode_digits[24];
        uint64_t pid = 0, inode = 0;
        if (sscanf(strsep(&rest, "\n"), "%*s %*s %*s %*s %15s %*[^:]:%*[^:]:%23s", pid_digits,
                   inode_digits) == 2 &&
            parse_uint64(pid_digits, &pid) && parse_uint64(inode_digits, &inode) && inode == file.st_ino)
            return process_read((pid_t)pid, holder);
    }
    return false;
}

/* `name` is the file as the job knows it, and `path` leads to it from here. */
static void describe_lock(const char *name, const char *path, struct text *out)
{
    struct process holder;
    text_printf(out, "the lock on ");
    text_append_printable(out, name);
    if (find_lock_holder(path, &holder)) {
        text_printf(out, ", held by ");
        name_as_in_job(&holder, out);
    } else {
        text_printf(out, ", whose holder cannot be seen from here");
    }
}

/* The filelock package polls, and keeps no file open meanwhile. But it has the name in a variable. */
static void describe_polled_lock(pid_t id, struct python python, const struct python_frame *frame,
                                 struct text *out)
{
    cleanup_free char *name = python_first_string_variable(python, frame);
    cleanup_free char *path =
        name ? xasprintf("%s/%s", proc_path(id, name[0] == '/' ? "root" : "cwd").text, name) : NULL;
    if (name)
        describe_lock(name, path, out);
}

static void describe_prompt(struct python python, const struct python_frame *frame, struct text *out)
{
    cleanup_free char *prompt = python_input_prompt(python, frame);
    if (!prompt)
        return;
    text_printf(out, "an answer to \"");
    text_append_printable(out, prompt);
    text_printf(out, "\"");
}

static void describe_peer(uint32_t socket, struct text *out)
{
    CLEANUP(text_free) struct text address = {0};
    if (socket && append_peer_address(socket, &address))
        text_printf(out, "the peer at %s", text_string(&address));
}

static void describe_child(pid_t pid, const struct thread *thread, struct text *out)
{
    CLEANUP(processes_free) struct processes children = {0};
    process_children(pid, &children);
    for (size_t i = 0; i < children.count; i++)
        if (thread->child ? own_pid_of(children.items[i].pid) == thread->child : children.count == 1)
            name_as_in_job(&children.items[i], out);
}

void describe_awaited(pid_t pid, const struct thread *thread, const struct python_stack *stack,
                      const struct interpreter *interpreter, struct text *out)
{
    const struct known_wait wait = known_wait_of(stack);
    const struct descriptor_target target = descriptor_target(thread->id, thread->descriptor);
    if (stack && wait.awaited == AWAITS_FILE_LOCK) {
        for (size_t depth = wait.depth + 1; depth-- > 0 && out->length == 0;)
            describe_polled_lock(thread->id, interpreter->python, &stack->items[depth], out);
    } else if (thread->wait == WAIT_FILE_LOCK) {
        cleanup_free char *link = xasprintf("%s/%d", proc_path(thread->id, "fd").text, thread->descriptor);
        describe_lock(target.text, link, out);
    } else if (thread->wait == WAIT_CHILD) {
        describe_child(pid, thread, out);
    } else if (stack && thread_is_at_prompt(thread)) {
        describe_prompt(interpreter->python, stack->items, out);
    } else {
        describe_peer(target_inode(&target, "socket"), out);
    }
}
