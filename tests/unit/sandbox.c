/* The parts of the sandbox that need no privilege: users, the capability plan and seccomp filters. */
#include "base/cleanup.h"
#include "base/paths.h"
#include "base/text.h"
#include "box/privileges/capabilities.h"
#include "box/privileges/filter.h"
#include "box/privileges/user.h"

#include <criterion/criterion.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>

static struct error err;
static char etc[] = "/tmp/trainbox-etc.XXXXXX";

static void put(const char *name, const char *content)
{
    cleanup_free char *path = xasprintf("%s/%s", etc, name);
    FILE *file = content ? fopen(path, "we") : NULL;
    cr_assert(content ? file && fputs(content, file) >= 0 && fclose(file) == 0 : unlink(path) == 0);
}

static void make_etc(void)
{
    cr_assert(mkdtemp(etc));
    put("passwd",
        "# people\n+::::::\nroot:x:0:0::/root:/bin/sh\nbroken\ntrainer:x:7001:100::/home/trainer:/bin/sh\n");
    put("group",
        "+:::\nusers:x:100:trainer\nvideo:x:44:other,trainer\nrender:x:45:trainer\ndisk:x:6:trainer2\n");
}

static void remove_etc(void)
{
    put("passwd", NULL);
    put("group", NULL);
    rmdir(etc);
}

TestSuite(user, .init = make_etc, .fini = remove_etc);

static void expect_user(const char *request, const char *folder, const char *expected)
{
    CLEANUP(user_free) struct user user = {0};
    CLEANUP(text_free) struct text found = {0};
    cr_assert(user_find(request, folder, &user, &err), "%s", err.message);
    text_printf(&found, "%s %u:%u %s", user.name, user.uid, user.gid, user.home);
    for (size_t i = 0; i < user.groups.count; i++)
        text_printf(&found, " %u", user.groups.items[i]);
    cr_assert_str_eq(text_string(&found), expected);
}

Test(user, is_found_by_name_or_number)
{
    expect_user("trainer", etc, "trainer 7001:100 /home/trainer 44 45 100");
    expect_user("7001", etc, "trainer 7001:100 /home/trainer 44 45 100");
    expect_user("0", etc, "root 0:0 /root 0");
    expect_user("trainer:video", etc, "trainer 7001:44 /home/trainer 44");
    expect_user("7002", etc, "7002 7002:7002 / 7002");
    expect_user("7002:9", "/nonexistent", "7002 7002:9 / 9");
}

Test(user, never_falls_back_to_root)
{
    const char *const requests[] = {"",           ":",      "+",        "-1",        "4294967295",
                                    "4294967296", "nobody", "trainer:", "trainer:+", "7001:4294967295",
                                    "7001:1:1"};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        CLEANUP(user_free) struct user user = {0};
        cr_assert_not(user_find(requests[i], etc, &user, &err), "%s", requests[i]);
    }
}

#define ADMIN CAPABILITY(CAP_SYS_ADMIN)
#define CHOWN CAPABILITY(CAP_CHOWN)
#define LOCK CAPABILITY(CAP_IPC_LOCK)
#define HELD (ADMIN | CHOWN | LOCK)

Test(capabilities, follow_the_flags_within_what_is_held)
{
    const struct {
        struct capability_changes changes;
        uint64_t held;
        bool caller_is_root, job_is_root;
        struct capability_plan plan;
    } rows[] = {
        {{0}, HELD, true, true, {CHOWN | LOCK, 0, CHOWN | LOCK, 0}},
        {{.added = ADMIN, .dropped = CHOWN}, HELD, true, true, {ADMIN | LOCK, 0, ADMIN | LOCK, ADMIN}},
        {{.added = LOCK, .drop_all = true}, HELD, true, true, {LOCK, 0, LOCK, LOCK}},
        {{.add_all = true, .dropped = LOCK},
         HELD,
         true,
         true,
         {ADMIN | CHOWN, 0, ADMIN | CHOWN, ADMIN | CHOWN}},
        {{.added = LOCK}, HELD, true, false, {CHOWN | LOCK, LOCK, CHOWN | LOCK, LOCK}},
        {{0}, 0, true, true, {0, 0, 0, 0}},
        {{0}, 0, false, false, {0, 0, UINT64_MAX, 0}},
        {{0}, LOCK, false, false, {LOCK, LOCK, UINT64_MAX, 0}},
        {{.drop_all = true}, LOCK, false, false, {0, 0, 0, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct capability_plan plan;
        cr_assert(capabilities_plan(&rows[i].changes, rows[i].held, rows[i].caller_is_root,
                                    rows[i].job_is_root, &plan, &err));
        cr_assert_arr_eq(&plan, &rows[i].plan, sizeof plan, "row %zu", i);
    }
}

Test(capabilities, cannot_be_added_from_nowhere)
{
    struct capability_plan plan;
    cr_assert_not(capabilities_plan(&(struct capability_changes){.added = ADMIN | CHOWN}, CHOWN, true, true,
                                    &plan, &err));
    cr_assert(strstr(err.message, "cap_sys_admin"), "%s", err.message);
}

Test(tree, compares_whole_names)
{
    cr_assert(path_within("/data", "/data") && path_within("/data/x", "/data") && path_within("/data", "/"));
    cr_assert_not(path_within("/database", "/data") || path_within("/", "/data"));
}

/* Runs a filter as the kernel would, for the instructions that libseccomp emits. In a real process the
 * kernel's own EPERM could not be told from the filter's. */
static uint32_t evaluate(const struct sock_fprog *filter, const struct seccomp_data *call)
{
    uint32_t value = 0;
    for (const struct sock_filter *step = filter->filter;; step++) {
        switch (step->code) {
        case BPF_LD | BPF_W | BPF_ABS:
            memcpy(&value, (const char *)call + step->k, sizeof value);
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            value &= step->k;
            break;
        case BPF_JMP | BPF_JA:
            step += step->k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            step += value == step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            step += value > step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            step += value >= step->k ? step->jt : step->jf;
            break;
        default:
            cr_assert_eq(step->code, BPF_RET | BPF_K);
            return step->k;
        }
    }
}

#ifdef __aarch64__
static const uint32_t abis[] = {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM};
#else
static const uint32_t abis[] = {SCMP_ARCH_X86_64, SCMP_ARCH_X86, SCMP_ARCH_X32};
#endif
#define REFUSED SCMP_ACT_ERRNO(EPERM)

static uint32_t answer(const struct sock_fprog *filter, uint32_t abi, const char *name, uint64_t first,
                       uint64_t second)
{
    const struct seccomp_data call = {.nr = seccomp_syscall_resolve_name_arch(abi, name),
                                      .arch = abi == SCMP_ARCH_X32 ? SCMP_ARCH_X86_64 : abi,
                                      .args = {first, second}};
    cr_assert_neq(call.nr, __NR_SCMP_ERROR, "%s", name);
    return evaluate(filter, &call);
}

static void expect_denied_unless_lifted(cap_value_t capability, const char *names, uint64_t second)
{
    CLEANUP(filter_free) struct sock_fprog others = {0}, lifted = {0};
    filter_default(~CAPABILITY(capability), &others);
    filter_default(CAPABILITY(capability), &lifted);
    cleanup_free char *copy = xstrdup(names);
    for (char *rest = copy, *name; (name = strsep(&rest, " "));) {
        for (size_t i = 0; i < COUNT_OF(abis); i++) {
            if (seccomp_syscall_resolve_name_arch(abis[i], name) < __NR_SCMP_ERROR) /* this ABI lacks it */
                continue;
            cr_assert_eq(answer(&others, abis[i], name, 0, second), REFUSED, "%s on ABI %zu", name, i);
            cr_assert_eq(answer(&lifted, abis[i], name, 0, second), SCMP_ACT_ALLOW, "%s on ABI %zu", name, i);
        }
    }
}

Test(filter, denies_each_call_on_every_abi_until_its_capability_is_added)
{
    expect_denied_unless_lifted(CAP_SYS_ADMIN,
                                "mount umount umount2 pivot_root fsopen fspick fsconfig fsmount open_tree "
                                "move_mount mount_setattr setns swapon swapoff sethostname setdomainname",
                                0);
    expect_denied_unless_lifted(CAP_SYS_ADMIN, "ioctl", TIOCSTI);
    expect_denied_unless_lifted(CAP_SYS_ADMIN, "ioctl", TIOCLINUX | 1ULL << 32);
    expect_denied_unless_lifted(CAP_SYS_MODULE, "init_module finit_module delete_module", 0);
    expect_denied_unless_lifted(CAP_SYS_BOOT, "reboot kexec_load kexec_file_load", 0);
    expect_denied_unless_lifted(CAP_SYS_TIME, "settimeofday clock_settime clock_settime64 stime", 0);
    expect_denied_unless_lifted(CAP_SYS_RAWIO, "iopl ioperm", 0);
    expect_denied_unless_lifted(CAP_SYS_PACCT, "acct", 0);
    expect_denied_unless_lifted(CAP_DAC_READ_SEARCH, "open_by_handle_at", 0);
}

Test(filter, allows_all_else)
{
    CLEANUP(filter_free) struct sock_fprog filter = {0};
    filter_default(0, &filter);
    size_t refused = 0;
    for (int number = 0; number < 1024; number++)
        refused += evaluate(&filter, &(struct seccomp_data){.nr = number, .arch = abis[0]}) != SCMP_ACT_ALLOW;
    const size_t port_calls = abis[0] == SCMP_ARCH_X86_64 ? 2 : 0;
    cr_assert_eq(refused, 25 + port_calls + (seccomp_syscall_resolve_name("open_tree_attr") > 0));
}

/* Single quotes stand for double ones. */
static bool compile(const char *profile, uint64_t capabilities, struct sock_fprog *filter)
{
    cleanup_free char *json = xstrdup(profile);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return filter_from_json(json, strlen(json), capabilities, filter, &err);
}

#define DENY_LIST(rules) "{'defaultAction': 'SCMP_ACT_ALLOW', 'syscalls': [" rules "]}"
#define DENY_GETPID(more) DENY_LIST("{'names': ['getpid'], 'action': 'SCMP_ACT_ERRNO', " more "}")

static uint32_t getpid_under(const char *profile, uint64_t first, uint64_t second)
{
    CLEANUP(filter_free) struct sock_fprog filter = {0};
    cr_assert(compile(profile, CHOWN, &filter), "%s", err.message);
    return answer(&filter, abis[0], "getpid", first, second);
}

Test(filter, reads_includes_and_excludes)
{
    const struct {
        const char *profile;
        bool applies;
    } rows[] = {
        {DENY_GETPID("'args': null, 'includes': {}, 'excludes': {'arches': []}, 'comment': ''"), true},
        {DENY_GETPID("'includes': {'arches': ['amd64', 'arm64'], 'caps': ['CAP_CHOWN'], 'minKernel': '4.8'}"),
         true},
        {DENY_GETPID("'includes': {'arches': ['s390x']}"), false},
        {DENY_GETPID("'includes': {'caps': ['CAP_CHOWN', 'CAP_SYS_ADMIN']}"), false},
        {DENY_GETPID("'includes': {'minKernel': '10.0'}"), false},
        {DENY_GETPID("'excludes': {'caps': ['CAP_CHOWN', 'CAP_SYS_ADMIN']}"), false},
        {DENY_GETPID("'excludes': {'caps': ['CAP_SYS_ADMIN', 'CAP_NEW'], 'arches': ['s390x']}"), true},
        {DENY_LIST("{'name': 'getpid', 'action': 'SCMP_ACT_ERRNO'}"), true},
        {DENY_LIST("{'names': ['not_yet_a_call', 'getpid'], 'action': 'SCMP_ACT_ERRNO'}"), true},
        {DENY_LIST("{'names': ['getpid'], 'action': 'SCMP_ACT_ALLOW'}"), false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_assert_eq(getpid_under(rows[i].profile, 0, 0), rows[i].applies ? REFUSED : SCMP_ACT_ALLOW, "%s",
                     rows[i].profile);
}

Test(filter, reads_arguments_and_errors)
{
    cr_assert_eq(getpid_under(DENY_GETPID("'errnoRet': 28"), 0, 0), SCMP_ACT_ERRNO(ENOSPC));
    const char *both = DENY_GETPID("'args': [{'index': 0, 'value': 5, 'op': 'SCMP_CMP_GT'}, {'index': 1, "
                                   "'value': 6, 'valueTwo': 2, 'op': 'SCMP_CMP_MASKED_EQ'}]");
    cr_assert_eq(getpid_under(both, 6, 3), REFUSED);
    cr_assert_eq(getpid_under(both, 5, 3), SCMP_ACT_ALLOW);
    cr_assert_eq(getpid_under(both, 6, 7), SCMP_ACT_ALLOW);
    const char *either =
        DENY_GETPID("'args': [{'value': 1, 'op': 'SCMP_CMP_EQ'}, {'value': 3, 'op': 'SCMP_CMP_EQ'}]");
    for (uint64_t value = 0; value < 5; value++)
        cr_assert_eq(getpid_under(either, value, 0), value % 2 ? REFUSED : SCMP_ACT_ALLOW);
}

Test(filter, answers_calls_newer_than_an_allow_list_with_enosys)
{
    CLEANUP(filter_free) struct sock_fprog filter = {0};
    cr_assert(compile("{'defaultAction': 'SCMP_ACT_ERRNO', 'syscalls': [{'names': ['execve', 'pidfd_open'], "
                      "'action': 'SCMP_ACT_ALLOW'}]}",
                      0, &filter));
    cr_assert_eq(answer(&filter, abis[0], "pidfd_open", 0, 0), SCMP_ACT_ALLOW);
    cr_assert_eq(answer(&filter, abis[0], "fsopen", 0, 0), REFUSED);
    cr_assert_eq(answer(&filter, abis[0], "clone3", 0, 0), SCMP_ACT_ERRNO(ENOSYS));
    cr_assert_eq(answer(&filter, abis[1], "execve", 0, 0), SCMP_ACT_KILL);
}

Test(filter, covers_the_abis_that_a_profile_lists)
{
    CLEANUP(filter_free) struct sock_fprog filter = {0};
    cr_assert(compile("{'defaultAction': 'SCMP_ACT_ALLOW', 'archMap': [{'architecture': 'SCMP_ARCH_X86_64', "
                      "'subArchitectures': ['SCMP_ARCH_X86']},"
                      "{'architecture': 'SCMP_ARCH_AARCH64', 'subArchitectures': ['SCMP_ARCH_ARM']}, "
                      "{'architecture': 'SCMP_ARCH_RISCV64', 'subArchitectures': null}],"
                      "'syscalls': [{'names': ['getpid'], 'action': 'SCMP_ACT_ERRNO'}]}",
                      0, &filter));
    cr_assert_eq(answer(&filter, abis[1], "getpid", 0, 0), REFUSED);
    cr_assert_eq(answer(&filter, abis[1], "getppid", 0, 0), SCMP_ACT_ALLOW);
}

Test(filter, says_what_is_wrong_with_a_profile)
{
    const char *const rows[][2] = {
        {"", "line 1"},
        {"{\n\n,}", "line 3"},
        {"[]", "\"defaultAction\" must be"},
        {"{'defaultAction': 'SCMP_ACT_ALLOW', 'defaultAction': 'SCMP_ACT_LOG'}", "duplicate"},
        {"{'defaultAction': 'SCMP_ACT_NOTIFY'}", "\"SCMP_ACT_NOTIFY\" is not supported"},
        {"{'defaultAction': 'SCMP_ACT_ERRNO'}", "denies execve"},
        {DENY_LIST("{'names': ['execve'], 'action': 'SCMP_ACT_KILL'}"), "denies execve"},
        {DENY_LIST("1"), "\"syscalls\" must be a list of objects"},
        {DENY_LIST("{'names': 'getpid', 'action': 'SCMP_ACT_KILL'}"),
         "syscalls[0]: \"names\" must be a list of strings"},
        {DENY_LIST("{'action': 'SCMP_ACT_KILL'}"), "\"names\" is missing"},
        {DENY_GETPID("'errnoRet': 4096"), "from 0 to"},
        {DENY_GETPID("'includes': []"), "\"includes\" must be an object"},
        {DENY_GETPID("'args': [{'index': 6, 'op': 'SCMP_CMP_EQ'}]"), "from 0 to 5"},
        {DENY_GETPID("'args': [{'value': -1, 'op': 'SCMP_CMP_EQ'}]"), "\"value\" must be"},
        {DENY_GETPID("'args': [{}, {}, {}, {}, {}, {}, {}]"), "at most 6"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        CLEANUP(filter_free) struct sock_fprog filter = {0};
        cr_assert_not(compile(rows[i][0], 0, &filter), "%s", rows[i][0]);
        cr_assert(strstr(err.message, rows[i][1]), "%s", err.message);
    }
}

Test(filter, refuses_an_endless_file)
{
    struct sock_fprog filter = {0};
    cr_assert_not(filter_from_file("/dev/zero", 0, &filter, &err));
    cr_assert(strstr(err.message, "at most 1"), "%s", err.message);
}
