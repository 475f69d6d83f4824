/* From a calibrator to a table. */
#include "jobs/calibration/compute.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/float_mode.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/size.h"
#include "io/calibration_table.h"
#include "model/pattern.h"
#include "ops/calibration/threshold.h"
#include "ops/context.h"
#include "reference/ranges.h"

enum {
    /* One launch takes 32 MiB of suffixes and at most as much of scores, which is a few hundred tensors. */
    MOST_SUFFIXES = 1 << 20,
};

clq_status clqi_calibrate_options_read(const clq_calibrate_options *given, clq_calibrate_options *options,
                                       clq_error *error)
{
    CLQI_TRY(clqi_options_read(given, options, sizeof *options, error));
    options->method = options->method ? options->method : CLQ_METHOD_MINMAX;
    options->bits = options->bits ? options->bits : 8;
    options->percentile = options->percentile == 0 ? 99.99 : options->percentile;
    options->max_clipped = options->max_clipped == 0 ? 0.0001 : options->max_clipped;
    if (!clq_method_name(options->method))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%d is not a method", (int)options->method);
    if (options->bits < 2 || options->bits > 8)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the bits must be from 2 to 8, not %" PRIu32, options->bits);
    if (!(options->percentile >= 50 && options->percentile <= 100))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the percentile must be from 50 to 100, not %g",
                         options->percentile);
    if (!(options->max_clipped > 0 && options->max_clipped < 1))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the share that may be clipped must be from 0 to under 1, not %g",
                         options->max_clipped);
    for (size_t i = 0; i < options->rule_count; i++)
        if (!options->rules || !options->rules[i].pattern || !clq_method_name(options->rules[i].method))
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "rule %zu needs a pattern and a method", i);
    return CLQ_OK;
}

/* Gives the rule's method to the tensors it matches that have none yet. */
static clq_status apply_rule(const clq_calibrator *calibrator, const clq_method_rule *rule, bool warns, clq_range *rows,
                             clq_error *error)
{
    clqi_pattern *pattern;
    CLQI_TRY(clqi_pattern_create(rule->pattern, strlen(rule->pattern), &pattern, error));
    clq_status status = CLQ_OK;
    bool is_used = false;
    for (size_t i = 0; i < calibrator->count && status == CLQ_OK; i++) {
        const char *name = calibrator->histograms[i]->seen.name;
        /* Names from ONNX and TensorRT have brackets and stars of their own. */
        bool matches = strcmp(name, rule->pattern) == 0;
        if (!matches)
            status = clqi_pattern_match(pattern, name, strlen(name), &matches, error);
        if (matches && !rows[i].method)
            rows[i].method = rule->method;
        is_used |= matches;
    }
    clqi_pattern_destroy(pattern);
    if (status == CLQ_OK && warns && !is_used)
        clqi_warn(clqi_context_notifier(calibrator->context), "the pattern '%s' matches no tensor", rule->pattern);
    return status;
}

clq_status clqi_assign_methods(const clq_calibrator *calibrator, const clq_calibrate_options *options, bool warns,
                               clq_range *rows, clq_error *error)
{
    for (size_t i = 0; i < options->rule_count; i++)
        CLQI_TRY(apply_rule(calibrator, &options->rules[i], warns, rows, error));
    for (size_t i = 0; i < calibrator->count; i++)
        rows[i].method = rows[i].method ? rows[i].method : options->method;
    return CLQ_OK;
}

clq_status clq_calibrate_options_check(const clq_calibrate_options *given, clq_error *error)
{
    clq_calibrate_options options;
    CLQI_TRY(clqi_calibrate_options_read(given, &options, error));
    return clqi_assign_methods(&(clq_calibrator){0}, &options, false, NULL, error);
}

typedef struct workspace {
    clqi_search *searches;
    clqi_suffix *suffixes;
    clqi_score *scores;
} workspace;

/* Takes as many tensors from `*next` on as fit in one launch. */
static clq_status choose_some(const clq_calibrator *calibrator, clq_calibrate_options options, const workspace *space,
                              size_t *next, clq_range *rows, clq_error *error)
{
    clqi_threshold_problem problem = {0};
    const size_t first = *next;
    fenv_t mode = clqi_float_mode_reset();
    for (; *next < calibrator->count && problem.search_count < CLQI_MOST_SEARCHES &&
           problem.suffix_count + clqi_most_suffixes(calibrator->options.bins) <= MOST_SUFFIXES;
         ++*next) {
        clqi_search *search = &space->searches[problem.search_count];
        options.method = rows[*next].method;
        clqi_range_plan(&calibrator->histograms[*next]->seen, &options, search, space->suffixes + problem.suffix_count);
        clqi_threshold_problem_add(&problem, search);
    }
    clqi_float_mode_restore(&mode);

    CLQI_TRY(
        clqi_threshold_score(calibrator->context, &problem, space->searches, space->suffixes, space->scores, error));

    mode = clqi_float_mode_reset();
    for (size_t i = first; i < *next; i++) {
        const clqi_search *search = &space->searches[i - first];
        options.method = rows[i].method;
        clqi_range_choose(&calibrator->histograms[i]->seen, &options, search, space->suffixes + search->first_suffix,
                          space->scores + search->first_score, &rows[i]);
    }
    clqi_float_mode_restore(&mode);
    return CLQ_OK;
}

static clq_status check_has_values(const clq_histogram *seen, clq_error *error)
{
    if (seen->count)
        return CLQ_OK;
    if (clqi_histogram_total(seen) == 0)
        return CLQI_FAIL(error, CLQ_NOT_FINITE, "tensor '%s' is empty", seen->name);
    return CLQI_FAIL(error, CLQ_NOT_FINITE,
                     "tensor '%s' has no finite value to calibrate (%" PRIu64 " NaN, %" PRIu64 " infinite, %" PRIu64
                     " ignored)",
                     seen->name, seen->nans, seen->infinities, seen->ignored);
}

clq_status clqi_choose_ranges(const clq_calibrator *calibrator, const clq_calibrate_options *options, clq_range *rows,
                              clq_error *error)
{
    for (size_t i = 0; i < calibrator->count; i++)
        CLQI_TRY(check_has_values(&calibrator->histograms[i]->seen, error));
    const uint64_t suffixes = clqi_min(calibrator->count * clqi_most_suffixes(calibrator->options.bins), MOST_SUFFIXES);
    const workspace space = {
        .searches = clqi_allocate(clqi_min(calibrator->count, CLQI_MOST_SEARCHES) * sizeof(clqi_search)),
        .suffixes = clqi_allocate(suffixes * sizeof(clqi_suffix)),
        .scores = clqi_allocate(suffixes * sizeof(clqi_score)),
    };
    clq_status status = space.searches && space.suffixes && space.scores ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    for (size_t next = 0; next < calibrator->count && status == CLQ_OK;)
        status = choose_some(calibrator, *options, &space, &next, rows, error);
    free(space.searches);
    free(space.suffixes);
    free(space.scores);
    return status;
}

static clq_status fill_table(const clq_calibrator *calibrator, const clq_calibrate_options *options,
                             clq_calibration *table, clq_error *error)
{
    for (size_t i = 0; i < table->count; i++) {
        table->rows[i].name = strdup(calibrator->histograms[i]->seen.name);
        if (!table->rows[i].name)
            return CLQI_OUT_OF_MEMORY(error);
    }
    CLQI_TRY(clqi_assign_methods(calibrator, options, true, table->rows, error));
    CLQI_TRY(clqi_choose_ranges(calibrator, options, table->rows, error));
    clqi_warn_of_notes(calibrator, table->rows);
    return CLQ_OK;
}

clq_status clq_calibrator_compute(const clq_calibrator *calibrator, const clq_calibrate_options *given,
                                  clq_calibration **table, clq_error *error)
{
    if (!calibrator || !table)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "computing needs a calibrator and a place for the table");
    *table = NULL;
    clq_calibrate_options asked, options;
    CLQI_TRY(clqi_options_read(given, &asked, sizeof asked, error));
    CLQI_TRY(clqi_calibrate_options_read(given, &options, error));
    if (calibrator->count == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "no tensor has been observed");
    clqi_warn_of_idle_options(calibrator, &asked);
    clq_calibration *made = clqi_table_create(calibrator->count);
    const clq_status status = made ? fill_table(calibrator, &options, made, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        *table = made;
    else
        clq_calibration_destroy(made);
    return status;
}
