#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "base/signals.h"
#include "cgroup/limits.h"
#include "run/supervisor.h"
#include "settings/help.h"

int command_run(char *const *argv, struct error *err)
{
    CLEANUP(settings_free) struct settings settings = {0};
    bool help = false;
    if (!settings_load(argv, enclosing_memory, &settings, &help, err))
        return COMMAND_FAILED;
    if (help) {
        help_print_run();
        return 0;
    }
    if (settings.command.count == 0) {
        fail(err,
             "no command to run; try `trainbox run -- python train.py`, or put `command:` in trainbox.yaml");
        return COMMAND_FAILED;
    }
    log_set_level(settings.quiet ? LOG_QUIET : settings.verbose ? LOG_VERBOSE : LOG_NORMAL);
    struct run_result result;
    if (!supervisor_run(&settings, &result, err))
        return COMMAND_FAILED;
    return result.signal ? signal_die_of(result.signal) : result.status;
}
