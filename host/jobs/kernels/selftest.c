/* clq_selftest() and its report. */
#include "jobs/kernels/selftest.h"

static const char *const depth_names[] = {"default", "quick", "full"};

clq_status clqi_tally_prepare(clqi_tally *tally, const clq_selftest_options *given, clq_kernel_report **report,
                              clq_error *error)
{
    CLQI_TRY(clqi_kernel_job_begin(report, given, &tally->options, sizeof tally->options, error));
    if ((unsigned)tally->options.depth > CLQ_SELFTEST_FULL)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown self-test depth %d", tally->options.depth);
    return clqi_read_seconds(&tally->options.timeout, 300, error);
}

static void show_new_text(clqi_tally *tally)
{
    clqi_writer *text = &tally->draft.text;
    clqi_write_bytes(text, "", 1);
    if (text->failed)
        return;
    text->length--;
    if (tally->options.on_text)
        tally->options.on_text(tally->options.user, text->chars + tally->shown_bytes);
    tally->shown_bytes = text->length;
}

void clqi_tally_begin(clqi_tally *tally, const clq_device_info *device)
{
    if (tally->has_begun)
        return;
    tally->has_begun = true;
    tally->draft = clqi_draft_start(device, "selftest");
    clqi_draft_set(&tally->draft, tally->draft.json, "depth", json_string(depth_names[tally->options.depth]));
    tally->rows = clqi_draft_set(&tally->draft, tally->draft.json, "variants", json_array());
    clqi_write_text(&tally->draft.text, "\n");
    show_new_text(tally);
}

void clqi_tally_add(clqi_tally *tally, const clqi_verdict *verdict, bool is_now_avoided)
{
    clqi_writer *text = &tally->draft.text;
    const char *result = !verdict->runs ? "skipped" : verdict->failures ? "FAILED" : "ok";
    clqi_write_format(text, "%-8s %-32s ", result, verdict->variant->name);
    if (verdict->runs)
        clqi_write_format(text, "%zu program%s%s\n", verdict->programs, verdict->programs == 1 ? "" : "s",
                          verdict->has_large_case ? ", and a large problem" : "");
    else
        clqi_write_text(text, "is for another device\n");
    if (verdict->failures)
        clqi_write_format(text, "         %zu failed, and the first said: %s\n", verdict->failures,
                          verdict->first_failure.message);
    if (is_now_avoided)
        clqi_write_text(text, "         From now on, clquant avoids it on this driver.\n");
    clqi_draft_append(&tally->draft, tally->rows,
                      json_pack("{ss sb sI sb sI so sb}", "variant", verdict->variant->name, "runs", verdict->runs,
                                "programs", (json_int_t)verdict->programs, "large_problem", verdict->has_large_case,
                                "failures", (json_int_t)verdict->failures, "error",
                                clqi_json_of_failure(&verdict->first_failure), "avoided", is_now_avoided));
    tally->skipped += !verdict->runs;
    tally->failed += verdict->failures > 0;
    tally->passed += verdict->runs && !verdict->failures;
    show_new_text(tally);
}

clq_status clqi_tally_finish(clqi_tally *tally, clq_status status, bool is_complete, clq_kernel_report **report,
                             clq_error *error)
{
    if (status != CLQ_OK) {
        clqi_draft_discard(&tally->draft);
        return status;
    }
    clqi_draft_set(&tally->draft, tally->draft.json, "complete", json_boolean(is_complete));
    clqi_write_format(&tally->draft.text, "\n%zu passed, %zu failed, %zu skipped (%s depth)%s\n", tally->passed,
                      tally->failed, tally->skipped, depth_names[tally->options.depth],
                      is_complete ? "" : "; time ran out before the rest");
    if (tally->failed)
        clqi_write_text(&tally->draft.text, "Please put all of this in a bug report.\n");
    show_new_text(tally);
    return clqi_draft_finish(&tally->draft, tally->failed, report, error);
}

static bool add_verdict(void *tally, const clqi_verdict *verdict)
{
    if (verdict->is_final)
        clqi_tally_add(tally, verdict, false);
    return true;
}

clq_status clq_selftest(clq_context *context, const clq_selftest_options *given, clq_kernel_report **report,
                        clq_error *error)
{
    clqi_tally tally = {0};
    clqi_selection selection;
    CLQI_TRY(clqi_tally_prepare(&tally, given, report, error));
    CLQI_TRY(clqi_select_operation(context, tally.options.operation, &selection, error));
    clqi_tally_begin(&tally, clq_context_device(context));
    const clq_status status = clqi_selftest_run(&selection, tally.options.depth, 0, add_verdict, &tally, error);
    return clqi_tally_finish(&tally, status, true, report, error);
}
