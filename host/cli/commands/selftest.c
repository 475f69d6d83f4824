#include "cli/kernel_report.h"

static void print_at_once(void *user, const char *lines)
{
    (void)user;
    cli_print_lines(lines);
}

static clq_status run(cli_call *call, clq_error *error)
{
    if (cli_given(call, "quick") && cli_given(call, "full"))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "give --quick or --full, not both");
    clq_selftest_options options = {
        .size = sizeof options,
        .depth = cli_given(call, "quick")  ? CLQ_SELFTEST_QUICK
                 : cli_given(call, "full") ? CLQ_SELFTEST_FULL
                                           : CLQ_SELFTEST_DEFAULT,
        .on_text = cli_given(call, "json") ? NULL : print_at_once,
        .timeout = cli_real(call, "timeout", 0),
    };
    const clq_context_options context = cli_context_options(call);
    clq_kernel_report *report;
    CLI_TRY(cli_operation(call, &options.operation, error));
    cli_progress_unit("programs");
    CLI_TRY(clq_selftest_isolated(&context, &options, &report, error));
    return options.on_text ? cli_close_kernel_report(report, error) : cli_finish_kernel_job(call, report, error);
}

static const cli_option options[] = {
    {"quick", 0, CLI_FLAG, .help = "leave out the large problems"},
    {"full", 0, CLI_FLAG, .help = "build every program, not just enough to use each build option once"},
    {"timeout", 0, CLI_REAL, "S", .help = "time on one program or problem that counts as a hang (300)"},
    {0},
};

const cli_command cli_selftest_command = {
    .name = "selftest",
    .summary = "Test every kernel variant against the reference",
    .usage = "[OPERATION]",
    .description =
        "Runs every variant that the device can run, or those of --variant, on small hard problems and on "
        "one large one. The report names the device and its driver, so it can go into a bug report as it is.\n"
        "If the driver crashes or hangs, the test names the variant and goes on, and clquant then avoids that variant "
        "on that driver.",
    .example = "clquant selftest\n"
               "clquant selftest quantize --full --device gpu",
    .max_operands = 1,
    .options = options,
    .run = run,
};
