#include "cli/kernel_report.h"

static clq_status read_count(const cli_call *call, const char *option, uint32_t *count, clq_error *error)
{
    const int32_t value = cli_integer(call, option, 0);
    if (cli_given(call, option) && value <= 0)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s must be above 0", option);
    *count = (uint32_t)value;
    return CLQ_OK;
}

static clq_status run(cli_call *call, clq_error *error)
{
    const cli_list kernels = cli_values(call, "kernel");
    clq_bench_options options = {
        .size = sizeof options,
        .case_filter = cli_text(call, "case"),
        .shape = cli_text(call, "shape"),
        .scheme = cli_text(call, "scheme"),
        .scale_rule = cli_text(call, "scale-rule"),
        .seconds = cli_real(call, "seconds", 0),
        .kernels = kernels.items,
        .kernel_count = kernels.count,
        .like = cli_text(call, "like"),
        .baseline = cli_text(call, "baseline"),
        .plot = cli_text(call, "plot"),
        .force = cli_given(call, "force"),
    };
    clq_context *context;
    clq_kernel_report *report;
    CLI_TRY(cli_case_dtype(call, &options.dtype, error));
    CLI_TRY(read_count(call, "group-size", &options.group_size, error));
    CLI_TRY(read_count(call, "group-count", &options.group_count, error));
    CLI_TRY(cli_start_kernel_job(call, "timings", &options.operation, &context, error));
    CLI_TRY(clq_bench(context, &options, &report, error));
    return cli_finish_kernel_job(call, report, error);
}

static const cli_option options[] = {
    CLI_CASE_OPTIONS,
    {"seconds", 0, CLI_REAL, "S", .help = "time to spend on each variant and case (0.2)"},
    {"plot", 0, CLI_PATH, "FILE.svg", .help = "also draw the results"},
    {"baseline", 0, CLI_PATH, "FILE", .help = "compare with the --json output of an earlier run"},
    {"kernel", 0, CLI_PATH, "FILE.cl", "check and rank a kernel of your own; see docs/kernels.md", .repeats = true},
    {"like", 0, CLI_TEXT, "VARIANT", "it takes this variant's problems, packing and launches",
     .choice = clq_variant_name},
    {"group-size", 0, CLI_INTEGER, "N", .help = "launch its kernel 'run' in groups of N work-items"},
    {"group-count", 0, CLI_INTEGER, "N", .help = "and in N groups (8 for each compute unit)"},
    {0},
};

const cli_command cli_bench_command = {
    .name = "bench",
    .summary = "Check and time the kernel variants on this device",
    .usage = "[OPERATION]",
    .description = "Times every variant that the device can run, or those of --variant, after checking its result "
                   "against the reference. Each time is also given as a share of the device's measured copy bandwidth "
                   "or peak arithmetic. 'clquant devices --variants' lists the operations and their variants.",
    .example = "clquant bench quantize --shape 4096x11008 --scheme nvfp4\n"
               "clquant bench gemm --plot gemm.svg\n"
               "clquant bench quantize --scheme mxfp8 --kernel mine.cl",
    .max_operands = 1,
    .options = options,
    .run = run,
};
