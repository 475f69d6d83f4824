#include "cli/kernel_report.h"

static clq_status run(cli_call *call, clq_error *error)
{
    const clq_report_options options = {
        .size = sizeof options,
        .output = cli_given(call, "output") ? cli_text(call, "output") : "clquant-report.json",
        .force = cli_given(call, "force"),
        .seconds = cli_real(call, "seconds", 0),
        .timeout = cli_real(call, "timeout", 0),
    };
    const clq_context_options context = cli_context_options(call);
    clq_kernel_report *report;
    cli_progress_unit("s");
    CLI_TRY(clq_report(&context, &options, &report, error));
    if (cli_given(call, "json"))
        return cli_finish_kernel_job(call, report, error);
    if (!cli_given(call, "quiet"))
        cli_print_lines(report->text);
    cli_summary(call, "\nWrote %s\n", options.output);
    return cli_close_kernel_report(report, error);
}

static const cli_option options[] = {
    {"output", 'o', CLI_PATH, "FILE", .help = "where to write the report (clquant-report.json)"},
    {"seconds", 0, CLI_REAL, "S", .help = "the most time to take (360)"},
    {"timeout", 0, CLI_REAL, "S", .help = "time on one program or problem that counts as a hang (60)"},
    {0},
};

const cli_command cli_report_command = {
    .name = "report",
    .summary = "Test, time and tune a device, and write it all to one file",
    .usage = "[-o FILE]",
    .description = "Writes one JSON file with the machine, its devices and their drivers, and with the results of "
                   "selftest, bench and tune for the variants that suit the device. It survives a driver that crashes "
                   "or hangs, and says what the time did not allow. The tuned values are stored, as by 'clquant tune'.",
    .example = "clquant report --device gpu",
    .options = options,
    .run = run,
};
