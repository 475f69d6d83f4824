#include "cli/kernel_report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

clq_status cli_operation(const cli_call *call, const char **operation, clq_error *error)
{
    const cli_list operands = cli_operands(call);
    size_t index;
    *operation = operands.count ? operands.items[0] : NULL;
    return *operation ? cli_choose("operation", *operation, clq_operation_name, &index, error) : CLQ_OK;
}

clq_status cli_start_kernel_job(cli_call *call, const char *unit, const char **operation, clq_context **context,
                                clq_error *error)
{
    CLI_TRY(cli_operation(call, operation, error));
    cli_progress_unit(unit);
    return cli_context(call, context, error);
}

clq_status cli_case_dtype(const cli_call *call, clq_dtype *dtype, clq_error *error)
{
    return cli_given(call, "dtype") ? clq_dtype_parse(cli_text(call, "dtype"), dtype, error) : CLQ_OK;
}

void cli_print_lines(const char *text)
{
    while (*text) {
        const size_t length = strcspn(text, "\n");
        cli_print("%.*s\n", (int)length, text);
        text += length + (text[length] == '\n');
    }
    (void)fflush(stdout);
}

clq_status cli_finish_kernel_job(const cli_call *call, clq_kernel_report *report, clq_error *error)
{
    cli_print_lines(cli_given(call, "json") ? report->json : report->text);
    return cli_close_kernel_report(report, error);
}

clq_status cli_close_kernel_report(clq_kernel_report *report, clq_error *error)
{
    const uint64_t failures = report->failures;
    clq_kernel_report_free(report);
    if (failures)
        return CLI_FAIL(error, CLQ_MISMATCH, "%" PRIu64 " of the checks failed; the report says why", failures);
    return CLQ_OK;
}
