/* Docker's seccomp profiles, which Podman and Kubernetes also use. */
#include "box/privileges/filter.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "box/privileges/capabilities.h"
#include "box/privileges/json_fields.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#define MAX_FILE_SIZE MIB
enum { MAX_RULES = 2048, MAX_ARGUMENTS = 6, MAX_ERRNO = 4095 };
/* Calls added since Linux 5.1 have the same number, in this range, on every ABI. */
enum { FIRST_RECENT_CALL = 424, LAST_RECENT_CALL = 511 };

#ifdef __aarch64__
#define DOCKER_ARCHITECTURE "arm64"
#else
#define DOCKER_ARCHITECTURE "amd64"
#endif

struct compiler {
    scmp_filter_ctx context;
    uint64_t capabilities;
    uint32_t default_action;
    uint32_t first_unnamed_call;
    size_t rule_count;
    bool allows_execve;
};

struct conditions {
    struct scmp_arg_cmp items[MAX_ARGUMENTS];
    unsigned count;
    bool any; /* runc reads two conditions on one argument as alternatives */
};

static const struct field_choice actions[] = {
    {"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
    {"SCMP_ACT_LOG", SCMP_ACT_LOG},
    {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0)},
    {"SCMP_ACT_TRACE", SCMP_ACT_TRACE(0)},
    {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
    {"SCMP_ACT_KILL", SCMP_ACT_KILL},
    {"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL_THREAD},
    {"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
    {0},
};

static const struct field_choice operators[] = {
    {"SCMP_CMP_EQ", SCMP_CMP_EQ},
    {"SCMP_CMP_NE", SCMP_CMP_NE},
    {"SCMP_CMP_LT", SCMP_CMP_LT},
    {"SCMP_CMP_LE", SCMP_CMP_LE},
    {"SCMP_CMP_GT", SCMP_CMP_GT},
    {"SCMP_CMP_GE", SCMP_CMP_GE},
    {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ},
    {0},
};

/* The ABIs that this machine can run besides its own. */
static const struct field_choice other_abis[] = {
#ifdef __aarch64__
    {"SCMP_ARCH_ARM", SCMP_ARCH_ARM},
#else
    {"SCMP_ARCH_X86", SCMP_ARCH_X86},
    {"SCMP_ARCH_X32", SCMP_ARCH_X32},
#endif
    {0},
};

static bool read_action(const json_t *object, const char *key, const char *errno_key, uint32_t *action,
                        struct error *err)
{
    uint64_t errnum = EPERM;
    if (!field_word(object, key, actions, action, err) ||
        !field_integer(object, errno_key, MAX_ERRNO, &errnum, err))
        return false;
    if (*action == SCMP_ACT_ERRNO(0) || *action == SCMP_ACT_TRACE(0))
        *action |= (uint32_t)errnum;
    return true;
}

static bool lets_through(uint32_t action)
{
    return action == SCMP_ACT_ALLOW || action == SCMP_ACT_LOG;
}

static bool add_abis(struct compiler *compiler, const json_t *object, const char *key, struct error *err)
{
    json_t *names = NULL;
    if (!field_list(object, key, JSON_STRING, &names, err))
        return false;
    for (const struct field_choice *abi = other_abis; abi->name; abi++)
        if (list_contains(names, abi->name))
            seccomp_arch_add(compiler->context, abi->value); /* an ABI that is left out can make no call */
    return true;
}

static bool add_architectures(struct compiler *compiler, const json_t *profile, struct error *err)
{
    json_t *map = NULL;
    if (!field_list(profile, "archMap", JSON_OBJECT, &map, err))
        return false;
    for (size_t i = 0; i < json_array_size(map); i++)
        if (!add_abis(compiler, json_array_get(map, i), "subArchitectures", err))
            return false;
    return add_abis(compiler, profile, "architectures", err);
}

static bool kernel_is_at_least(const char *version)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, version) >= 0;
}

/* Counts the tests under "includes" or "excludes" by their result: `results[true]` is how many hold. */
static bool run_tests(const struct compiler *compiler, const json_t *rule, const char *key, size_t results[2],
                      struct error *err)
{
    const json_t *tests = field_get(rule, key), *kernel = field_get(tests, "minKernel");
    json_t *arches = NULL, *caps = NULL;
    if ((tests && !json_is_object(tests)) || (kernel && !json_is_string(kernel)))
        return fail(err, "\"%s\" must be an object, and its \"minKernel\" a string", key);
    if (!field_list(tests, "arches", JSON_STRING, &arches, err) ||
        !field_list(tests, "caps", JSON_STRING, &caps, err))
        return false;
    if (kernel)
        results[kernel_is_at_least(json_string_value(kernel))]++;
    if (json_array_size(arches) > 0)
        results[list_contains(arches, DOCKER_ARCHITECTURE)]++;
    for (size_t i = 0; i < json_array_size(caps); i++) {
        cap_value_t number = 0;
        results[cap_from_name(list_string(caps, i), &number) == 0 &&
                compiler->capabilities & CAPABILITY(number)]++;
    }
    return true;
}

static bool read_conditions(const json_t *rule, struct conditions *conditions, struct error *err)
{
    json_t *list = NULL;
    if (!field_list(rule, "args", JSON_OBJECT, &list, err))
        return false;
    if (json_array_size(list) > MAX_ARGUMENTS)
        return fail(err, "\"args\" may hold at most %d conditions", MAX_ARGUMENTS);
    for (unsigned seen = 0; conditions->count < json_array_size(list); conditions->count++) {
        const json_t *item = json_array_get(list, conditions->count);
        uint64_t index = 0, value = 0, second = 0;
        uint32_t comparison = 0;
        if (!field_integer(item, "index", MAX_ARGUMENTS - 1, &index, err) ||
            !field_integer(item, "value", INT64_MAX, &value, err) ||
            !field_integer(item, "valueTwo", INT64_MAX, &second, err) ||
            !field_word(item, "op", operators, &comparison, err))
            return false;
        conditions->items[conditions->count] =
            (struct scmp_arg_cmp){(unsigned)index, comparison, value, second};
        conditions->any |= seen >> index & 1;
        seen |= 1U << index;
    }
    return true;
}

static bool add_call(struct compiler *compiler, const char *name, uint32_t action,
                     const struct conditions *conditions, struct error *err)
{
    const int call = seccomp_syscall_resolve_name(name);
    if (call == __NR_SCMP_ERROR) /* profiles name the calls of every kernel */
        return true;
    if (call >= (int)compiler->first_unnamed_call && call <= LAST_RECENT_CALL)
        compiler->first_unnamed_call = (uint32_t)call + 1;
    if (equal(name, "execve") && (lets_through(action) || conditions->count == 0))
        compiler->allows_execve = lets_through(action);
    if (action == compiler->default_action) /* libseccomp refuses a rule that changes nothing */
        return true;
    const unsigned rules = conditions->any ? conditions->count : 1;
    for (unsigned i = 0; i < rules; i++) {
        if (++compiler->rule_count > MAX_RULES)
            return fail(err, "a profile may hold at most %d rules", MAX_RULES);
        errno = -seccomp_rule_add_array(compiler->context, action, call, conditions->count / rules,
                                        conditions->items + i);
        if (errno == EEXIST)
            return fail(err, "the rule for %s contradicts an earlier one", name);
        if (errno != 0)
            return fail_errno(err, "libseccomp refuses the rule for %s", name);
    }
    return true;
}

static bool add_rule(struct compiler *compiler, const json_t *rule, struct error *err)
{
    const char *name = json_string_value(field_get(rule, "name"));
    json_t *names = NULL;
    uint32_t action = 0;
    struct conditions conditions = {0};
    size_t includes[2] = {0}, excludes[2] = {0};
    if (!field_list(rule, "names", JSON_STRING, &names, err) ||
        !read_action(rule, "action", "errnoRet", &action, err) || !read_conditions(rule, &conditions, err) ||
        !run_tests(compiler, rule, "includes", includes, err) ||
        !run_tests(compiler, rule, "excludes", excludes, err))
        return false;
    if (!name && !names)
        return fail(err, "\"names\" is missing");
    if (includes[false] > 0 || excludes[true] > 0)
        return true;
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!add_call(compiler, list_string(names, i), action, &conditions, err))
            return false;
    return !name || add_call(compiler, name, action, &conditions, err);
}

static bool add_rules(struct compiler *compiler, const json_t *profile, struct error *err)
{
    json_t *rules = NULL;
    if (!field_list(profile, "syscalls", JSON_OBJECT, &rules, err))
        return false;
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (!add_rule(compiler, json_array_get(rules, i), err))
            return fail_within(err, "syscalls[%zu]", i);
    return compiler->allows_execve || fail(err, "it denies execve, so no job could start; allow that call");
}

/* As in runc, an allow list answers calls that are newer than itself with ENOSYS. The C library falls back
 * from clone3 and its like on that error alone. */
static bool export_filter(const struct compiler *compiler, struct sock_fprog *filter, struct error *err)
{
    const struct sock_filter newer_calls[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, compiler->first_unnamed_call, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_RECENT_CALL, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
    };
    cleanup_close int fd = memfd_create("seccomp", MFD_CLOEXEC);
    if (fd < 0 ||
        (!lets_through(compiler->default_action) && !write_all(fd, newer_calls, sizeof newer_calls)))
        return fail_errno(err, "cannot compile it");
    errno = -seccomp_export_bpf(compiler->context, fd);
    if (errno != 0)
        return fail_errno(err, "libseccomp cannot compile it");
    const size_t size = (size_t)lseek(fd, 0, SEEK_CUR), steps = size / sizeof(struct sock_filter);
    if (steps > BPF_MAXINSNS)
        return fail(err, "it compiles to %zu instructions, and the kernel takes at most %d", steps,
                    BPF_MAXINSNS);
    *filter = (struct sock_fprog){(unsigned short)steps, xcalloc(1, size)};
    return pread(fd, filter->filter, size, 0) == (ssize_t)size || fail_errno(err, "cannot compile it");
}

bool filter_from_json(const char *json, size_t length, uint64_t capabilities, struct sock_fprog *filter,
                      struct error *err)
{
    json_error_t syntax;
    json_auto_t *profile = json_loadb(json, length, JSON_REJECT_DUPLICATES, &syntax);
    if (!profile)
        return fail(err, "line %d: %s", syntax.line, syntax.text);
    struct compiler compiler = {.capabilities = capabilities, .first_unnamed_call = FIRST_RECENT_CALL};
    if (!read_action(profile, "defaultAction", "defaultErrnoRet", &compiler.default_action, err))
        return false;
    compiler.allows_execve = lets_through(compiler.default_action);
    compiler.context = seccomp_init(compiler.default_action);
    if (!compiler.context)
        return fail(err, "this kernel does not support its \"defaultAction\"");
    const bool compiled = add_architectures(&compiler, profile, err) && add_rules(&compiler, profile, err) &&
                          export_filter(&compiler, filter, err);
    seccomp_release(compiler.context);
    return compiled;
}

bool filter_from_file(const char *path, uint64_t capabilities, struct sock_fprog *filter, struct error *err)
{
    CLEANUP(text_free) struct text content = {0};
    if (!read_file(AT_FDCWD, path, MAX_FILE_SIZE, &content))
        return errno == EFBIG ? fail(err, "--seccomp %s: a profile may be at most %s", path,
                                     format_size(MAX_FILE_SIZE).text)
                              : fail_errno(err, "--seccomp %s", path);
    const size_t mark = starts_with(text_string(&content), "\xEF\xBB\xBF") ? 3 : 0;
    return filter_from_json(text_string(&content) + mark, content.length - mark, capabilities, filter, err) ||
           fail_within(err, "--seccomp %s", path);
}
