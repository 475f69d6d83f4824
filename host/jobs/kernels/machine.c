#include "jobs/kernels/machine.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/size.h"

typedef struct inventory {
    clq_device_info devices[64];
    size_t count;
    char advice[2048];
} inventory;

static const char *const kind_names[] = {"reference", "cpu", "gpu", "accelerator"};

static clqi_text processor_name(void)
{
    clqi_text name = {0};
    char line[256];
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && name.length == 0 && fgets(line, sizeof line, file)) {
        const char *colon = strstr(line, ": ");
        if (colon && strncmp(line, "model name", 10) == 0)
            clqi_text_append(&name, "%.*s", (int)strcspn(colon + 2, "\n"), colon + 2);
    }
    if (file)
        fclose(file);
    clq_make_printable(name.chars);
    return name;
}

static void describe_system(clqi_draft *draft)
{
    struct utsname system = {0};
    uname(&system);
    clq_make_printable(system.release);
    const clqi_text processor = processor_name();
    const json_int_t cores = sysconf(_SC_NPROCESSORS_ONLN);
    clqi_write_format(&draft->text, "%s %s on %s, %s, %lld cores\n", system.sysname, system.release, system.machine,
                      processor.chars, (long long)cores);
    clqi_draft_set(draft, draft->json, "system",
                   json_pack("{ss ss ss sI sI}", "kernel", system.release, "architecture", system.machine, "processor",
                             processor.chars, "cores", cores, "memory_bytes",
                             (json_int_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
}

static clq_status list_in_child(const clqi_isolation *isolation, clq_context *context, clq_error *error)
{
    (void)context;
    inventory found = {0};
    CLQI_TRY(clq_devices_list(found.devices, CLQI_COUNT(found.devices), &found.count, error));
    CLQI_TRY(clq_devices_advice(found.advice, sizeof found.advice, error));
    clqi_isolation_send(isolation, &found, sizeof found);
    return CLQ_OK;
}

static void describe_inventory(void *user, const void *message, size_t bytes)
{
    clqi_draft *draft = user;
    const inventory *found = message;
    if (bytes != sizeof *found)
        return;
    json_t *rows = clqi_draft_set(draft, draft->json, "devices", json_array());
    for (size_t i = 0; i < clqi_min(found->count, CLQI_COUNT(found->devices)); i++) {
        const clq_device_info *device = &found->devices[i];
        clqi_write_format(&draft->text, "device %u: %s %s; %s, driver %s\n", device->index, kind_names[device->kind],
                          device->name, device->platform, device->driver);
        clqi_draft_append(draft, rows,
                          json_pack("{si ss ss ss ss ss si sI sI sb}", "index", device->index, "kind",
                                    kind_names[device->kind], "name", device->name, "vendor", device->vendor,
                                    "platform", device->platform, "driver", device->driver, "compute_units",
                                    device->compute_units, "memory_bytes", (json_int_t)device->memory_bytes,
                                    "max_buffer_bytes", (json_int_t)device->max_buffer_bytes, "integrated",
                                    device->integrated));
    }
    clqi_write_text(&draft->text, found->advice);
    /* Advice that was cut off may end within a character. */
    json_t *advice = json_string(found->advice);
    clqi_draft_set(draft, draft->json, "advice", advice ? advice : json_null());
}

clq_status clqi_describe_machine(const clq_context_options *context, double timeout, clqi_draft *draft,
                                 clq_error *error)
{
    describe_system(draft);
    clqi_isolation isolation = {*context, list_in_child, describe_inventory, draft, .patience = timeout};
    isolation.context.device = "reference";
    isolation.context.variant = NULL;
    CLQI_TRY(clqi_isolation_run(&isolation, error));
    if (isolation.ending != CLQI_FINISHED)
        return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "%s while the devices were listed", isolation.cause.chars);
    return CLQ_OK;
}
