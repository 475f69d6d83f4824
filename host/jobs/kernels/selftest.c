/* clq_selftest() and its report. */
#include <stdlib.h>

#include "jobs/kernels/report.h"
#include "ops/trials/selftest.h"

static const char *const depth_names[] = {"default", "quick", "full"};

static void describe(clqi_draft *draft, json_t *rows, const clqi_verdict *verdict)
{
    const char *result = !verdict->runs ? "skipped" : verdict->failures ? "FAILED" : "ok";
    clqi_write_format(&draft->text, "%-8s %-32s ", result, verdict->variant);
    if (verdict->runs)
        clqi_write_format(&draft->text, "%zu program%s%s\n", verdict->programs, verdict->programs == 1 ? "" : "s",
                          verdict->has_large_case ? ", and a large problem" : "");
    else
        clqi_write_text(&draft->text, "is for another device\n");
    if (verdict->failures)
        clqi_write_format(&draft->text, "         %zu failed, the first so: %s\n", verdict->failures,
                          verdict->first_failure.message);
    clqi_draft_append(draft, rows,
                      json_pack("{ss sb sI sb sI so}", "variant", verdict->variant, "runs", verdict->runs, "programs",
                                (json_int_t)verdict->programs, "large_problem", verdict->has_large_case, "failures",
                                (json_int_t)verdict->failures, "error", clqi_json_of_failure(&verdict->first_failure)));
}

static clq_status write_report(const clq_context *context, clq_selftest_depth depth, const clqi_verdict *verdicts,
                               size_t count, clq_kernel_report **report, clq_error *error)
{
    clqi_draft draft = clqi_draft_start(context, "selftest");
    clqi_draft_set(&draft, draft.json, "depth", json_string(depth_names[depth]));
    json_t *rows = clqi_draft_set(&draft, draft.json, "variants", json_array());
    size_t failed = 0;
    size_t skipped = 0;
    clqi_write_text(&draft.text, "\n");
    for (size_t i = 0; i < count; i++) {
        describe(&draft, rows, &verdicts[i]);
        failed += verdicts[i].failures > 0;
        skipped += !verdicts[i].runs;
    }
    clqi_write_format(&draft.text, "\n%zu passed, %zu failed, %zu skipped (%s depth)\n", count - failed - skipped,
                      failed, skipped, depth_names[depth]);
    if (failed)
        clqi_write_text(&draft.text, "Please put all of this in a bug report.\n");
    return clqi_draft_finish(&draft, failed, report, error);
}

clq_status clq_selftest(clq_context *context, const clq_selftest_options *given, clq_kernel_report **report,
                        clq_error *error)
{
    clq_selftest_options options;
    clqi_selection selection;
    CLQI_TRY(clqi_kernel_job_begin(report, given, &options, sizeof options, error));
    if ((unsigned)options.depth > CLQ_SELFTEST_FULL)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown self-test depth %d", options.depth);
    CLQI_TRY(clqi_select_operation(context, options.operation, &selection, error));
    clqi_verdict *verdicts = NULL;
    size_t count = 0;
    clq_status status = clqi_selftest_run(&selection, options.depth, &verdicts, &count, error);
    if (status == CLQ_OK)
        status = write_report(context, options.depth, verdicts, count, report, error);
    free(verdicts);
    return status;
}
