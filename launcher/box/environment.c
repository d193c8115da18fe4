#include "box/inside.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>
#include <sys/param.h>

enum precedence { IF_UNSET, ALWAYS };

static bool set(const char *name, const char *value, enum precedence precedence)
{
    return setenv(name, value, precedence == ALWAYS) == 0;
}

static bool set_number(const char *name, uint32_t number, enum precedence precedence)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%u", number);
    return set(name, digits, precedence);
}

static bool set_all(const struct strings *assignments, enum precedence precedence)
{
    for (size_t i = 0; i < assignments->count; i++) {
        const char *equals = strchr(assignments->items[i], '=');
        cleanup_free char *name = xstrndup(assignments->items[i], (size_t)(equals - assignments->items[i]));
        if (!set(name, equals + 1, precedence))
            return false;
    }
    return true;
}

/* MKL, OpenBLAS and numexpr follow OMP_NUM_THREADS. Their own variables are left unset, since those would
 * beat an OMP_NUM_THREADS that the user chose. */
static bool size_thread_pools(uint32_t threads)
{
    static const char *const names[] = {"OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS",
                                        "NUMBA_NUM_THREADS"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!set_number(names[i], threads, IF_UNSET))
            return false;
    return true;
}

static bool ask_for_huge_pages(void)
{
    return set("THP_MEM_ALLOC_ENABLE", "1", IF_UNSET) &&
           set("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1", IF_UNSET);
}

/* joblib believes the size that the broker reports, and then writes ordinary files, which the broker does not
 * serve. */
static bool send_joblib_elsewhere(void)
{
    const char *folder = getenv("TMPDIR");
    return set("JOBLIB_TEMP_FOLDER", folder && *folder ? folder : "/tmp", IF_UNSET);
}

/* fakeroot tries the real chown too, and ignores only EPERM. In a user namespace it would get EINVAL. */
static bool keep_fakeroot_working(void)
{
    return !getenv("FAKEROOTKEY") || set("FAKEROOTDONTTRYCHOWN", "1", IF_UNSET);
}

/* PyTorch names its cache folder in /tmp after $USER. If that still said root, the job would use root's
 * folder and be refused; if it were unset, PyTorch would fail. */
static bool name_the_user(const struct user *user)
{
    return !user->name || (set("USER", user->name, ALWAYS) && set("LOGNAME", user->name, ALWAYS) &&
                           set("HOME", user->home, ALWAYS));
}

/* After a stop, torchrun kills its ranks when this time is up; it reads the variable from PyTorch 2.12. The
 * time is never made shorter than torchrun's own 30 seconds, since a stop from outside has no deadline. */
static bool give_ranks_time_to_save(int64_t stop_timeout_ms)
{
    return stop_timeout_ms <= 30 * SECOND_MS ||
           set_number("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", (uint32_t)howmany(stop_timeout_ms, SECOND_MS),
                      IF_UNSET);
}

bool environment_apply(const struct box_request *request, const struct plan *plan, struct error *err)
{
    const struct settings *settings = request->settings;
    settings_unset_variables();
    const bool done =
        name_the_user(sandbox_user(request->sandbox)) && set_all(&settings->env, ALWAYS) &&
        set_all(&settings->env_defaults, IF_UNSET) && set("TRAINBOX_BOX", request->name, ALWAYS) &&
        set_number("TRAINBOX_ATTEMPT", request->attempt, ALWAYS) &&
        set("PYTHONFAULTHANDLER", "1", IF_UNSET) && give_ranks_time_to_save(settings->stop_timeout_ms) &&
        python_hook_enter(request->hook) &&
        (!(settings->log || settings->detach) || set("PYTHONUNBUFFERED", "1", IF_UNSET)) &&
        (plan->threads == 0 || size_thread_pools(plan->threads)) && set_all(&plan->gpu_variables, ALWAYS) &&
        (settings->thp != THP_ON || ask_for_huge_pages()) &&
        (plan->shm.mechanism != SHM_BROKER || send_joblib_elsewhere()) &&
        (!plan->namespaces.user || keep_fakeroot_working()) &&
        (!settings->workdir || set("PWD", settings->workdir, ALWAYS));
    return done || fail_errno(err, "cannot set the job's environment");
}
