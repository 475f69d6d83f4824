#include "cli/kernel_report.h"

static clq_status run(cli_call *call, clq_error *error)
{
    clq_tune_options options = {
        .size = sizeof options,
        .case_filter = cli_text(call, "case"),
        .shape = cli_text(call, "shape"),
        .scheme = cli_text(call, "scheme"),
        .scale_rule = cli_text(call, "scale-rule"),
        .seconds = cli_real(call, "seconds", 0),
        .reset = cli_given(call, "reset"),
    };
    clq_context *context;
    clq_kernel_report *report;
    CLI_TRY(cli_case_dtype(call, &options.dtype, error));
    CLI_TRY(cli_start_kernel_job(call, "variants", &options.operation, &context, error));
    CLI_TRY(clq_tune(context, &options, &report, error));
    return cli_finish_kernel_job(call, report, error);
}

static const cli_option options[] = {
    CLI_CASE_OPTIONS,
    {"seconds", 0, CLI_REAL, "S", .help = "time for the whole search (120)"},
    {"reset", 0, CLI_FLAG, .help = "forget the stored values instead"},
    {0},
};

const cli_command cli_tune_command = {
    .name = "tune",
    .summary = "Find and store the fastest kernel parameters for this device",
    .usage = "[OPERATION]",
    .description = "Searches each variant's parameters, checking every candidate against the reference. The winners "
                   "are stored for this device and driver in $CLQ_TUNING_DIR, or else ~/.cache/clquant/tuning, and "
                   "every later run uses them. They change speed, never results.",
    .example = "clquant tune\n"
               "clquant tune gemm --shape 4096x4096x4096 --seconds 60",
    .max_operands = 1,
    .options = options,
    .run = run,
};
