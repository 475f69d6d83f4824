/* clq_tune(): the search, the store and the report. */
#include <stdlib.h>

#include "jobs/kernels/report.h"
#include "ops/trials/tune.h"

static clq_status store(const clq_context *context, const char *path, clq_error *error)
{
    return clqi_save_store(clqi_tuning_document(context), path, error);
}

/* Another process may have stored values since the context read them. */
static void reload(clq_context *context)
{
    clqi_tuning_load(context, &(clqi_notifier){0});
}

static clq_status store_winners(clq_context *context, const char *path, const clqi_search *searches, size_t count,
                                clq_error *error)
{
    reload(context);
    CLQI_TRY(clqi_tune_adopt(context, searches, count, error));
    return store(context, path, error);
}

static void write_outcome(clqi_writer *text, const clqi_search *search)
{
    if (search->failure.status != CLQ_OK) {
        clqi_write_format(text, "FAILED: %s\n", search->failure.message);
        return;
    }
    if (search->cases == 0) {
        clqi_write_text(text, "not reached in the time given\n");
        return;
    }
    if (search->speedup > 1)
        clqi_write_format(text, "%.2fx the speed of the defaults", search->speedup);
    else
        clqi_write_text(text, "the defaults stay");
    clqi_write_format(text, "; %u tried", search->tried);
    if (search->rejected)
        clqi_write_format(text, ", %u rejected", search->rejected);
    clqi_write_text(text, search->is_complete ? "\n" : ", then time ran out\n");
}

static void describe(clqi_draft *draft, json_t *rows, const clqi_search *search)
{
    const clqi_variant *variant = search->variant;
    json_t *row =
        clqi_draft_append(draft, rows,
                          json_pack("{ss sf si si si sb so}", "variant", variant->name, "speedup", search->speedup,
                                    "cases", search->cases, "tried", search->tried, "rejected", search->rejected,
                                    "complete", search->is_complete, "error", clqi_json_of_failure(&search->failure)));
    json_t *values = clqi_draft_set(draft, row, "values", json_object());
    clqi_write_format(&draft->text, "%s", variant->name);
    for (size_t i = 0; i < CLQI_MAX_TUNABLES && variant->tunables[i].name; i++) {
        clqi_write_format(&draft->text, " %s=%u", variant->tunables[i].name, search->best[i]);
        clqi_draft_set(draft, values, variant->tunables[i].name, json_integer(search->best[i]));
    }
    clqi_write_text(&draft->text, "\n    ");
    write_outcome(&draft->text, search);
}

static clq_status write_report(const clq_context *context, const clq_tune_options *options, clqi_text path,
                               const clqi_search *searches, size_t count, clq_kernel_report **report, clq_error *error)
{
    clqi_draft draft = clqi_draft_start(clq_context_device(context), "tune");
    clq_make_printable(path.chars);
    clqi_draft_set(&draft, draft.json, "store", json_string(path.chars));
    json_t *rows = clqi_draft_set(&draft, draft.json, "variants", json_array());
    uint64_t failures = 0;
    clqi_write_text(&draft.text, "\n");
    for (size_t i = 0; i < count; i++) {
        describe(&draft, rows, &searches[i]);
        failures += searches[i].failure.status != CLQ_OK;
    }
    if (options->reset)
        clqi_write_format(&draft.text, "The tuned values are removed from %s\n", path.chars);
    else if (count == 0)
        clqi_write_text(&draft.text, "None of these variants has anything to tune on this device.\n");
    else
        clqi_write_format(&draft.text, "\nStored in %s\n", path.chars);
    return clqi_draft_finish(&draft, failures, report, error);
}

clq_status clq_tune(clq_context *context, const clq_tune_options *given, clq_kernel_report **report, clq_error *error)
{
    clq_tune_options options;
    clqi_selection selection;
    clqi_text path = {0};
    CLQI_TRY(clqi_kernel_job_begin(report, given, &options, sizeof options, error));
    CLQI_TRY(clqi_read_seconds(&options.seconds, 120, error));
    CLQI_TRY(clqi_select_operation(context, options.operation, &selection, error));
    const clqi_request request = {.scheme = options.scheme, .scale_rule = options.scale_rule, .dtype = options.dtype};
    CLQI_TRY(clqi_select_cases(&selection, options.case_filter, options.shape, request, error));
    if (!clqi_tuning_path(clq_context_device(context), &path))
        return CLQI_FAIL(error, CLQ_IO_ERROR, "there is no place for the tuned values; set CLQ_TUNING_DIR to a folder");
    reload(context);
    /* Saving first shows a folder that cannot be written before the search rather than after. */
    if (options.reset)
        clqi_tune_forget(&selection);
    CLQI_TRY(store(context, path.chars, error));
    if (options.reset)
        return write_report(context, &options, path, NULL, 0, report, error);

    clqi_search *searches = NULL;
    size_t count = 0;
    clq_status status = clqi_tune_run(&selection, options.seconds, &searches, &count, error);
    /* What was found before a failure or Ctrl-C is kept. */
    const clq_status stored = store_winners(context, path.chars, searches, count, status == CLQ_OK ? error : NULL);
    if (status == CLQ_OK)
        status = stored == CLQ_OK ? write_report(context, &options, path, searches, count, report, error) : stored;
    free(searches);
    return status;
}
