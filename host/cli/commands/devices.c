#include <string.h>

#include "cli/cli.h"

enum {
    MOST_DEVICES = 64,
};

typedef struct survey {
    clq_device_info devices[MOST_DEVICES];
    size_t count;
    const clq_device_info *chosen; /* by --device; NULL for the reference */
    bool is_open;
    char advice[2048];
} survey;

static const char *const kind_names[] = {"reference", "cpu", "gpu", "accelerator"};

static void print_device(const clq_device_info *device, bool is_chosen)
{
    cli_print("%c %u  %s  %s\n", is_chosen ? '*' : ' ', device->index, kind_names[device->kind], device->name);
    cli_print("     %s, driver %s\n", device->platform, device->driver);
    cli_print("     %u compute units, %s of %s memory, buffers up to %s\n", device->compute_units,
              cli_bytes(device->memory_bytes).text,
              device->shares_host_memory || device->integrated ? "the host's" : "its own",
              cli_bytes(device->max_buffer_bytes).text);
    if (!device->exact_float)
        cli_print("     kernels emulate subnormals and exact division here\n");
}

static void print_survey(const survey *found)
{
    for (size_t i = 0; i < found->count; i++)
        print_device(&found->devices[i], found->chosen == &found->devices[i]);
    cli_print("%c reference  scalar C on one core, without OpenCL\n", found->is_open && !found->chosen ? '*' : ' ');
    if (found->is_open)
        cli_print("\nCommands use the one marked *; --device chooses another.\n");
    for (const char *line = found->advice; *line; line += strspn(line, "\n")) {
        const size_t length = strcspn(line, "\n");
        cli_print("\n%.*s\n", (int)length, line);
        line += length;
    }
}

static json_t *device_json(const clq_device_info *device)
{
    return json_pack("{si ss ss ss ss ss si sI sI sb sb sb sb}", "index", device->index, "kind",
                     kind_names[device->kind], "name", device->name, "vendor", device->vendor, "platform",
                     device->platform, "driver", device->driver, "compute_units", device->compute_units, "memory_bytes",
                     (json_int_t)device->memory_bytes, "max_buffer_bytes", (json_int_t)device->max_buffer_bytes,
                     "shares_host_memory", device->shares_host_memory, "integrated", device->integrated, "exact_float",
                     device->exact_float, "fp64", device->fp64);
}

static clq_status print_json(const survey *found, clq_error *error)
{
    json_t *devices = json_array();
    for (size_t i = 0; i < found->count; i++)
        cli_json_append(&devices, device_json(&found->devices[i]));
    return cli_print_json(json_pack("{so so ss}", "devices", devices, "chosen",
                                    found->chosen ? json_integer(found->chosen->index) : json_null(), "advice",
                                    found->advice),
                          error);
}

static clq_status list_variants(const cli_call *call, clq_error *error)
{
    if (!cli_given(call, "json")) {
        for (size_t i = 0; clq_variant_name(i); i++)
            cli_print("%s\n", clq_variant_name(i));
        return CLQ_OK;
    }
    json_t *names = json_array();
    for (size_t i = 0; clq_variant_name(i); i++)
        cli_json_append(&names, json_string(clq_variant_name(i)));
    return cli_print_json(json_pack("{so}", "variants", names), error);
}

static clq_status run(cli_call *call, clq_error *error)
{
    if (cli_given(call, "variants"))
        return list_variants(call, error);
    survey found = {0};
    clq_context *context;
    CLI_TRY(clq_devices_list(found.devices, MOST_DEVICES, &found.count, error));
    CLI_TRY(clq_devices_advice(found.advice, sizeof found.advice, error));
    found.count = found.count < MOST_DEVICES ? found.count : MOST_DEVICES;
    /* The list matters most when the device that was asked for does not open. */
    const clq_status status = cli_context(call, &context, error);
    if (status == CLQ_INVALID_ARGUMENT)
        return status;
    if (status == CLQ_OK && clq_context_device(context)->kind != CLQ_DEVICE_REFERENCE)
        found.chosen = &found.devices[clq_context_device(context)->index];
    found.is_open = status == CLQ_OK;
    if (cli_given(call, "json"))
        CLI_TRY(print_json(&found, error));
    else
        print_survey(&found);
    return status;
}

static const cli_option options[] = {
    {"variants", 0, CLI_FLAG, .help = "list the kernel variants instead, as OPERATION.SHAPE"},
    {0},
};

const cli_command cli_devices_command = {
    .name = "devices",
    .summary = "List the OpenCL devices",
    .usage = "",
    .description = "Marks the one that commands use. If the machine has a GPU that OpenCL cannot see, or a driver that "
                   "does not load, "
                   "it says why.",
    .example = "clquant devices",
    .options = options,
    .run = run,
};
