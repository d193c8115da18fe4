#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "cgroup/limits.h"
#include "run/supervisor.h"
#include "settings/options.h"

#include <stdio.h>

enum { SUMMARY_COLUMN = 34, WIDTH = 80 };

static void print_option(const struct run_option *option)
{
    CLEANUP(text_free) struct text line = {0};
    if (option->heading)
        printf("\n%s:\n", option->heading);
    if (option->letter)
        text_printf(&line, "  -%c, --%s", option->letter, option->name);
    else
        text_printf(&line, "      --%s", option->name);
    if (option->placeholder)
        text_printf(&line, " %s", option->placeholder);
    const int width = printf("%-*s %s", SUMMARY_COLUMN - 1, line.data, option->summary);
    if (option_default(option) && (size_t)width + strlen(" []") + strlen(option_default(option)) > WIDTH)
        printf("\n%*s", SUMMARY_COLUMN - 1, "");
    if (option_default(option))
        printf(" [%s]", option_default(option));
    putchar('\n');
}

static void print_help(void)
{
    fputs("Usage: trainbox run [FLAGS] [--] COMMAND [ARGUMENT...]\n"
          "\n"
          "Runs COMMAND in a box: with enough shared memory, inside its limits, and leaving\n"
          "nothing behind. Without a COMMAND it runs the profile's. Flags after -- are\n"
          "added to that. Defaults are in [].\n",
          stdout);
    for (size_t i = 0; i < option_count; i++)
        print_option(&options[i]);
    fputs("\n"
          "SIZE is binary, as in 512m or 15g, or a share of your memory, as in 50%.\n"
          "DUR is like 500ms, 1h30m or 12:00:00. Each flag is also a key in trainbox.yaml\n"
          "and a variable (TRAINBOX_SHM); 'trainbox config' shows what a run would use.\n"
          "--no-name, --no-log, --no-report, --no-heartbeat and --no-user cancel those.\n"
          "\n"
          "Examples:\n"
          "  trainbox run --shm 15g -- python train.py\n"
          "  trainbox run -d --name bert -- python train.py\n"
          "  trainbox run --memory 30g --cpus 8 --report run.json -- python train.py\n"
          "  trainbox run --stall 5m --on-stall kill --restart 3 -- python train.py\n"
          "  trainbox run --profile distributed -- torchrun --nproc_per_node 2 train.py\n"
          "  trainbox run --profile untrusted -v ./out:./out -- python downloaded.py\n",
          stdout);
}

int command_run(char *const *argv, struct error *err)
{
    CLEANUP(settings_free) struct settings settings = {0};
    bool help = false;
    if (!settings_load(argv, enclosing_memory, &settings, &help, err))
        return COMMAND_FAILED;
    if (help) {
        print_help();
        return 0;
    }
    if (settings.command.count == 0) {
        fail(err,
             "no command to run; try `trainbox run -- python train.py`, or put `command:` in trainbox.yaml");
        return COMMAND_FAILED;
    }
    log_set_level(settings.quiet ? LOG_QUIET : settings.verbose ? LOG_VERBOSE : LOG_NORMAL);
    struct output output = {.callers_stderr = -1, .waiting_caller = -1};
    pid_t supervisor = 0;
    if (settings.detach && !output_detach(&output, &supervisor, err))
        return COMMAND_FAILED;
    if (supervisor > 0)
        return output_await_start(&output, supervisor);
    struct run_result result;
    if (!supervisor_run(&settings, &output, &result, err))
        return COMMAND_FAILED;
    return result.signal ? signal_die_of(result.signal) : result.status;
}
