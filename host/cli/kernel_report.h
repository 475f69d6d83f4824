/* What bench, tune, selftest and report share. */
#ifndef CLI_KERNEL_REPORT_H
#define CLI_KERNEL_REPORT_H

#include "cli/cli.h"

/* The options that choose cases, as rows of a command's table. */
/* clang-format off */
#define CLI_CASE_OPTIONS \
    {"case", 0, CLI_TEXT, "TEXT", .help = "only the standard cases whose names contain this"}, \
    {"shape", 0, CLI_TEXT, "SIZES", .help = "a problem of your own, such as 4096x11008"}, \
    {"scheme", 0, CLI_TEXT, "NAME", "the scheme of that problem", .choice = cli_scheme_choice}, \
    {"scale-rule", 0, CLI_TEXT, "RULE", "its scale rule", .choice = cli_scale_rule_choice}, \
    {"dtype", 0, CLI_TEXT, "TYPE", "its float type", .choice = cli_float_dtype_choice}
/* clang-format on */

/* `operation` gets the first operand, or NULL. */
clq_status cli_operation(const cli_call *call, const char **operation, clq_error *error);

/* Does the same, and opens the context, with progress counted in `unit`. */
clq_status cli_start_kernel_job(cli_call *call, const char *unit, const char **operation, clq_context **context,
                                clq_error *error);
clq_status cli_case_dtype(const cli_call *call, clq_dtype *dtype, clq_error *error);

/* Prints and releases the report. A variant that failed makes the command fail. */
clq_status cli_finish_kernel_job(const cli_call *call, clq_kernel_report *report, clq_error *error);

/* The two halves of cli_finish_kernel_job(), for a job that prints as it goes. The lines are flushed. */
void cli_print_lines(const char *text);
clq_status cli_close_kernel_report(clq_kernel_report *report, clq_error *error);

#endif
