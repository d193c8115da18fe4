/* AMD's GPUs, from the files of the kernel's amdgpu driver. This runs in a child process, and prints the
 * tables that nvidia-smi would, so that one parser reads both. */
#include "gpu/survey.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"

#include <inttypes.h>
#include <stdio.h>

#define KFD "/sys/class/kfd/kfd"

enum { MOST_NODES = 256 };

/* A GPU in the topology of KFD, the driver's interface for compute. ROCm numbers them in this order, and
 * leaves out those that it may not open. */
struct node {
    uint64_t id, render_minor, domain, location;
    char uuid[32];
};

struct nodes {
    struct node items[MOST_GPUS];
    size_t count;
    bool some_forbidden;
};

static void read_nodes(struct nodes *nodes)
{
    for (unsigned number = 0; number < MOST_NODES && nodes->count < MOST_GPUS; number++) {
        cleanup_free char *path = xasprintf(KFD "/topology/nodes/%u", number);
        cleanup_close int folder = open(path, O_RDONLY | O_DIRECTORY);
        if (folder < 0)
            return;
        struct node node = {0};
        uint64_t unique_id = 0;
        char properties[4096];
        /* A CPU has the id 0. Under a device cgroup, the files of another job's GPU cannot be read. */
        if (!read_number(folder, "gpu_id", &node.id) || node.id == 0 ||
            !read_into(folder, "properties", properties, sizeof properties))
            continue;
        find_field(properties, "drm_render_minor", &node.render_minor);
        find_field(properties, "domain", &node.domain);
        find_field(properties, "location_id", &node.location);
        find_field(properties, "unique_id", &unique_id);
        /* As ROCm writes it. Older and smaller cards have no unique id. */
        snprintf(node.uuid, sizeof node.uuid, unique_id ? "GPU-%016" PRIx64 : "KFD-%" PRIu64,
                 unique_id ?: node.id);
        cleanup_free char *device = xasprintf("/dev/dri/renderD%" PRIu64, node.render_minor);
        if (access(device, R_OK | W_OK) == 0)
            nodes->items[nodes->count++] = node;
        else
            nodes->some_forbidden = true;
    }
}

/* Prints a cell: the number after `key` in the file, or all of the file if `key` is NULL. */
static void print_number(int output, int folder, const char *file, const char *key, uint64_t unit)
{
    char lines[256];
    uint64_t value = 0;
    if (key ? read_into(folder, file, lines, sizeof lines) && find_field(lines, key, &value)
            : read_number(folder, file, &value))
        dprintf(output, ", %" PRIu64, value / unit);
    else
        dprintf(output, ", [N/A]");
}

void amd_print_gpus(int output)
{
    struct nodes nodes = {0};
    read_nodes(&nodes);
    dprintf(output, "%s\n",
            nodes.count == 0 && nodes.some_forbidden ? "Insufficient Permissions" : GPU_COLUMNS);
    for (size_t i = 0; i < nodes.count; i++) {
        const struct node *node = &nodes.items[i];
        cleanup_free char *path = xasprintf("/sys/class/drm/renderD%" PRIu64 "/device", node->render_minor);
        cleanup_close int card = open(path, O_RDONLY | O_DIRECTORY);
        char name[64];
        read_into(card, "product_name", name, sizeof name);
        name[strcspn(name, ",\n")] = '\0';
        dprintf(output, "%zu, %s, %04" PRIx64 ":%02" PRIx64 ":%02" PRIx64 ".0, %s", i, node->uuid,
                node->domain, node->location >> 8 & 0xff, node->location >> 3 & 0x1f,
                name[0] ? name : "AMD GPU");
        print_number(output, card, "mem_info_vram_total", NULL, MIB);
        print_number(output, card, "mem_info_vram_used", NULL, MIB);
        print_number(output, card, "gpu_busy_percent", NULL, 1);
        print_number(output, card, "ras/umc_err_count", "ue", 1);
        dprintf(output, "\n");
    }
}

/* The folders are named for the host's pids. Each has a file for every GPU, used or not. */
void amd_print_holders(int output)
{
    struct nodes nodes = {0};
    read_nodes(&nodes);
    dprintf(output, HOLDER_COLUMNS "\n");
    cleanup_dir DIR *processes = opendir(KFD "/proc");
    for (const char *pid; processes && (pid = next_name(processes));)
        for (size_t i = 0; i < nodes.count; i++) {
            cleanup_free char *file = xasprintf("%s/vram_%" PRIu64, pid, nodes.items[i].id);
            uint64_t bytes = 0;
            if (read_number(dirfd(processes), file, &bytes) && bytes >= MIB)
                dprintf(output, "%s, %s, %" PRIu64 "\n", nodes.items[i].uuid, pid, bytes / MIB);
        }
}
