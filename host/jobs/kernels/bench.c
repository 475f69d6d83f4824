/* clq_bench(): the files that it reads and writes around the timing. */
#include <stdlib.h>
#include <string.h>

#include "io/output.h"
#include "io/path.h"
#include "jobs/kernels/bench_views.h"
#include "ops/context.h"

enum {
    MAX_KERNELS = 16,
    MAX_KERNEL_BYTES = 16 << 20,
};

typedef struct job {
    clq_context *context;
    clq_bench_options options;
    clqi_selection selection;
    clqi_user_kernel kernels[MAX_KERNELS];
    json_t *baseline;
    const char *inputs[MAX_KERNELS + 1];
    clqi_output_options plot_options;
    clqi_bench bench;
} job;

static bool has_text(const json_t *object, const char *key, const char *expected)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text && strcmp(text, expected) == 0;
}

static clq_status load_baseline(job *run, clq_error *error)
{
    const char *path = run->options.baseline;
    CLQI_TRY(clqi_json_load(path, &run->baseline, error));
    if (!has_text(run->baseline, "format", "clquant-bench") || !json_is_array(json_object_get(run->baseline, "cases")))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it is not the output of 'clquant bench --json'", path);
    if (json_integer_value(json_object_get(run->baseline, "version")) != CLQI_KERNEL_REPORT_VERSION)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: its version is not %d; a newer clquant may read it", path,
                         CLQI_KERNEL_REPORT_VERSION);
    if (!has_text(json_object_get(run->baseline, "device"), "name", clq_context_device(run->context)->name))
        clqi_warn(clqi_context_notifier(run->context), "%s was measured on another device", path);
    return CLQ_OK;
}

/* Returns 0 if the baseline lacks this case and variant. */
static double baseline_seconds(const json_t *baseline, const clqi_contest *contest, const char *variant)
{
    const json_t *cases = json_object_get(baseline, "cases");
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *earlier = json_array_get(cases, i);
        if (!has_text(earlier, "operation", contest->operation) || !has_text(earlier, "case", contest->name.chars))
            continue;
        const json_t *ranked = json_object_get(earlier, "ranked");
        for (size_t j = 0; j < json_array_size(ranked); j++) {
            const double seconds = json_number_value(json_object_get(json_array_get(ranked, j), "seconds"));
            if (has_text(json_array_get(ranked, j), "variant", variant) && seconds >= 1e-9 && seconds < 1e9)
                return seconds;
        }
    }
    return 0;
}

static void apply_baseline(job *run)
{
    bool has_any = false;
    for (clqi_contest *contest = run->bench.contests; contest; contest = contest->next) {
        for (clqi_entry *entry = contest->entries; entry < contest->entries + contest->count; entry++) {
            entry->baseline = baseline_seconds(run->baseline, contest, entry->variant);
            has_any |= entry->baseline > 0;
        }
    }
    if (!has_any)
        clqi_warn(clqi_context_notifier(run->context), "%s has none of these cases and variants",
                  run->options.baseline);
}

static clq_status load_kernel(job *run, size_t index, clq_error *error)
{
    const char *path = run->inputs[index] = run->options.kernels ? run->options.kernels[index] : NULL;
    if (!path)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the path of a kernel is NULL");
    char *source = NULL;
    size_t bytes = 0;
    CLQI_TRY(clqi_file_load(path, MAX_KERNEL_BYTES, &source, &bytes, error));
    const clq_status status =
        strlen(source) == bytes
            ? clqi_user_kernel_create(&run->selection, &run->options, path, source, &run->kernels[index], error)
            : CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it has zero bytes; save it as UTF-8 text", path);
    free(source);
    return status;
}

static bool has_entered(const clqi_bench *bench, const char *variant)
{
    for (const clqi_contest *contest = bench->contests; contest; contest = contest->next)
        for (size_t i = 0; i < contest->count; i++)
            if (contest->entries[i].variant == variant)
                return true;
    return false;
}

static clq_status prepare(job *run, clq_error *error)
{
    clq_bench_options *options = &run->options;
    const clqi_request request = {
        .scheme = options->scheme, .scale_rule = options->scale_rule, .dtype = options->dtype};
    CLQI_TRY(clqi_read_seconds(&options->seconds, 0.2, error));
    CLQI_TRY(clqi_select_cases(&run->selection, options->case_filter, options->shape, request, error));
    if (options->kernel_count > MAX_KERNELS)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a benchmark takes at most %d kernel files", MAX_KERNELS);
    if (options->kernel_count == 0 && (options->like || options->group_size || options->group_count))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a launch is described, but there is no kernel file");
    for (size_t i = 0; i < options->kernel_count; i++)
        CLQI_TRY(load_kernel(run, i, error));
    if (options->baseline)
        CLQI_TRY(load_baseline(run, error));
    run->inputs[MAX_KERNELS] = options->baseline;
    run->plot_options = (clqi_output_options){options->force, .inputs = run->inputs, .input_count = MAX_KERNELS + 1};
    if (options->plot && !clqi_path_has_suffix(options->plot, ".svg"))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: a plot is SVG, so its name must end in .svg", options->plot);
    return options->plot ? clqi_output_check(options->plot, false, &run->plot_options, error) : CLQ_OK;
}

static clq_status save_plot(const job *run, clq_error *error)
{
    clqi_writer svg = {0};
    char *text = NULL;
    size_t bytes = 0;
    clqi_bench_write_plot(&run->bench, clq_context_device(run->context), &svg);
    CLQI_TRY(clqi_writer_finish(&svg, &text, &bytes, error));
    const clq_status status = clqi_output_save(run->options.plot, &run->plot_options, text, bytes, error);
    free(text);
    return status;
}

static clq_status run_job(job *run, clq_kernel_report **report, clq_error *error)
{
    const clq_bench_options *options = &run->options;
    CLQI_TRY(prepare(run, error));
    CLQI_TRY(
        clqi_bench_run(&run->selection, run->kernels, options->kernel_count, options->seconds, &run->bench, error));
    if (options->like && !has_entered(&run->bench, run->kernels[0].name))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s takes none of these cases, so neither does %s", options->like,
                         run->kernels[0].name);
    if (run->baseline)
        apply_baseline(run);
    if (options->plot)
        CLQI_TRY(save_plot(run, error));
    clqi_draft draft = clqi_draft_start(clq_context_device(run->context), "bench");
    clqi_bench_write_table(&run->bench, &draft.text);
    clqi_bench_write_json(&run->bench, &draft);
    return clqi_draft_finish(&draft, run->bench.failures, report, error);
}

clq_status clq_bench(clq_context *context, const clq_bench_options *options, clq_kernel_report **report,
                     clq_error *error)
{
    job run = {.context = context};
    CLQI_TRY(clqi_kernel_job_begin(report, options, &run.options, sizeof run.options, error));
    CLQI_TRY(clqi_select_operation(context, run.options.operation, &run.selection, error));
    const clq_status status = run_job(&run, report, error);
    clqi_bench_release(&run.bench);
    for (size_t i = 0; i < MAX_KERNELS; i++)
        clqi_user_kernel_release(context, &run.kernels[i]);
    json_decref(run.baseline);
    return status;
}
