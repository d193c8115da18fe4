/* For the tests on the mock driver of tests/rigs/with-gpus. */
#pragma once

#include "support/shell.h"

static inline void need_mock_gpus(void)
{
    need_root();
    need("test -x \"$TEST_TOOLS/nvidia/nvidia-smi\"", "nvidia-smi is not unpacked: run make deps-all");
    assert_status(sh("mkdir -p gpus"), 0);
}

/* The start of a command line that runs a job on two GPUs, and saves r.json. Its name is the test's own. */
static inline const char *gpu_box(const char *level)
{
    return textf("with-gpus 2 as-level %s trainbox-static run --name %s --report r.json", level,
                 basename(scratch()));
}

/* A command line that prints the dump of that box. */
static inline const char *gpu_dump(const char *level)
{
    return textf("as-level %s trainbox dump %s", level, basename(scratch()));
}

static inline void await_in_dump(const char *level, const char *words)
{
    await_success("%s | grep -F '%s'", gpu_dump(level), words);
}

/* Sets one of the faults that tests/gpu/mock_nvml.c lists. */
static inline void inject(const char *name, const char *value)
{
    write_file(textf("gpus/%s", name), value);
}

static inline const char *from_report(const char *filter)
{
    return sh("jq -cj '%s' r.json", filter).out;
}

static inline size_t nvidia_smi_starts(void)
{
    return occurrences(file_text("gpus/starts"), "\n");
}
