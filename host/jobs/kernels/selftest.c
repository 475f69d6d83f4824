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
        clqi_write_format(&draft->text, "         %zu failed, and the first said: %s\n", verdict->failures,
                          verdict->first_failure.message);
    clqi_draft_append(draft, rows,
                      json_pack("{ss sb sI sb sI so}", "variant", verdict->variant, "runs", verdict->runs, "programs",
                                (json_int_t)verdict->programs, "large_problem", verdict->has_large_case, "failures",
                                (json_int_t)verdict->failures, "error", clqi_json_of_failure(&verdict->first_failure)));
}

typedef struct tally {
    const clq_selftest_options *options;
    clqi_draft draft;
    json_t *rows;
    size_t passed, failed, skipped;
    size_t shown_bytes;
} tally;

static void show_new_text(tally *run)
{
    clqi_writer *text = &run->draft.text;
    clqi_write_bytes(text, "", 1);
    if (text->failed)
        return;
    text->length--;
    if (run->options->on_text)
        run->options->on_text(run->options->user, text->chars + run->shown_bytes);
    run->shown_bytes = text->length;
}

static void add_verdict(void *user, const clqi_verdict *verdict)
{
    tally *run = user;
    describe(&run->draft, run->rows, verdict);
    run->skipped += !verdict->runs;
    run->failed += verdict->failures > 0;
    run->passed += verdict->runs && !verdict->failures;
    show_new_text(run);
}

static clq_status test_and_describe(const clqi_selection *selection, tally *run, clq_error *error)
{
    const clq_selftest_depth depth = run->options->depth;
    clqi_draft_set(&run->draft, run->draft.json, "depth", json_string(depth_names[depth]));
    run->rows = clqi_draft_set(&run->draft, run->draft.json, "variants", json_array());
    clqi_write_text(&run->draft.text, "\n");
    show_new_text(run);
    CLQI_TRY(clqi_selftest_run(selection, depth, add_verdict, run, error));
    clqi_write_format(&run->draft.text, "\n%zu passed, %zu failed, %zu skipped (%s depth)\n", run->passed, run->failed,
                      run->skipped, depth_names[depth]);
    if (run->failed)
        clqi_write_text(&run->draft.text, "Please put all of this in a bug report.\n");
    show_new_text(run);
    return CLQ_OK;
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
    tally run = {.options = &options, .draft = clqi_draft_start(context, "selftest")};
    const clq_status status = test_and_describe(&selection, &run, error);
    if (status == CLQ_OK)
        return clqi_draft_finish(&run.draft, run.failed, report, error);
    free(run.draft.text.chars);
    json_decref(run.draft.json);
    return status;
}
