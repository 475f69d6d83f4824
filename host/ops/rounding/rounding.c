/* From moments to a factored Hessian. */
#include "ops/rounding/rounding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/options.h"
#include "ops/gguf/rounded.h"
#include "ops/rounding/moments.h"
#include "reference/schemes.h"

static const float default_damping = 0.01F;
static const float default_correction = 0.5F;
/* Past this, the Hessian is no sum of squares at all. */
static const float most_damping = 1e4F;

/* Choosing scales during the feedback pays where a group is small and has many scales to choose from. For larger groups
 * and for MX, a free order of the columns is worth as much. */
static clq_status choose_run_columns(const clq_quantize_options *format, uint64_t inputs, int64_t *run_columns,
                                     clq_error *error)
{
    *run_columns = 1;
    if (!format)
        return CLQ_OK;
    clq_quantized parts;
    const clq_tensor row = {.dtype = CLQ_F32, .rank = 2, .shape = {1, inputs}};
    const clq_scheme_info *scheme;
    CLQI_TRY(clq_quantized_describe(&row, format, &parts, error));
    if (clqi_gguf_type_named(parts.options.scheme)) {
        *run_columns = clqi_gguf_run_columns(clqi_gguf_type_named(parts.options.scheme));
        return CLQ_OK;
    }
    CLQI_TRY(clq_scheme_find(parts.options.scheme, &scheme, error));
    const uint64_t group = parts.options.group_size ? parts.options.group_size : scheme->block_columns;
    if ((clqi_is_grouped_integer(scheme) || scheme->scale_format == CLQ_SCALE_E4M3) && !parts.options.given_scales &&
        (group == 16 || group == 32) && inputs % group == 0)
        *run_columns = (int64_t)group;
    return CLQ_OK;
}

typedef struct ranked_column {
    double run_sum;
    float diagonal;
    uint32_t run, column;
} ranked_column;

/* Rising, since the last line is rounded first. Among equals, the first column is. */
static int compare_ranks(const void *left, const void *right)
{
    const ranked_column *a = left, *b = right;
    if (a->run_sum != b->run_sum)
        return a->run_sum < b->run_sum ? -1 : 1;
    if (a->run == b->run && a->diagonal != b->diagonal)
        return a->diagonal < b->diagonal ? -1 : 1;
    return (a->column < b->column) - (a->column > b->column);
}

static clq_status choose_order(clq_rounding *rounding, const float *diagonal, clq_error *error)
{
    const uint32_t inputs = (uint32_t)rounding->info.inputs, run_columns = (uint32_t)rounding->run_columns;
    ranked_column *ranks = malloc(inputs * sizeof *ranks);
    if (!ranks)
        return CLQI_OUT_OF_MEMORY(error);
    for (uint32_t first = 0; first < inputs; first += run_columns) {
        double sum = 0;
        for (uint32_t column = first; column < first + run_columns; column++)
            sum += diagonal[column];
        for (uint32_t column = first; column < first + run_columns; column++)
            ranks[column] = (ranked_column){sum, diagonal[column], first, column};
    }
    qsort(ranks, inputs, sizeof *ranks, compare_ranks);
    for (uint32_t line = 0; line < inputs; line++) {
        rounding->column_of_line[line] = ranks[line].column;
        rounding->line_of_column[ranks[line].column] = line;
    }
    free(ranks);
    return CLQ_OK;
}

static clq_status factor(clq_rounding *rounding, const clq_moments *moments, double mean_diagonal, clq_error *error)
{
    clq_rounding_info *info = &rounding->info;
    CLQI_TRY(clqi_matrix_create(moments->context, moments->inputs, moments->inputs, &rounding->factor, error));
    for (;; info->damping *= 10, info->damping_raises++) {
        if (info->damping > most_damping)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "no damping up to %g makes the Hessian positive definite",
                             most_damping);
        rounding->added = (float)fmin(fmax(info->damping * mean_diagonal, 0x1p-100), 0x1p127);
        const clqi_gathering damped = {
            .source_lanes = moments->inputs,
            .source = clqi_lines_from(&moments->hessian, 0, 0),
            .diagonal = rounding->added,
            .dtype = CLQ_F32,
            .maps_lines = true,
            .maps_lanes = true,
            .is_symmetric = true,
            .is_upper = true,
        };
        CLQI_TRY(clqi_matrix_gather(moments->context, damped, clqi_matrix_data(&moments->hessian),
                                    rounding->column_of_line, &rounding->factor, error));
        /* In exact arithmetic no pivot is under what was added, so one far under it is already mostly noise. */
        bool has_passed;
        CLQI_TRY(clqi_matrix_factor(moments->context, &rounding->factor, rounding->added / 2, &has_passed, error));
        if (has_passed)
            return CLQ_OK;
    }
}

static clq_status copy_in_order(const clq_rounding *rounding, clq_context *context, const clqi_matrix *sum,
                                bool orders_lanes, clqi_matrix *copy, clq_error *error)
{
    if (!sum->buffer)
        return CLQ_OK;
    const clqi_gathering gathering = {.source_lanes = sum->lanes,
                                      .source = clqi_lines_from(sum, 0, 0),
                                      .dtype = CLQ_F32,
                                      .maps_lines = true,
                                      .maps_lanes = orders_lanes};
    CLQI_TRY(clqi_matrix_create(context, sum->lines, sum->lanes, copy, error));
    return clqi_matrix_gather(context, gathering, clqi_matrix_data(sum), rounding->column_of_line, copy, error);
}

static clq_status allocate_arrays(clq_rounding *rounding, const clq_moments *moments, clq_error *error)
{
    const size_t inputs = (size_t)moments->inputs;
    rounding->first_rows = calloc(moments->matrix_count + 1, sizeof *rounding->first_rows);
    rounding->column_of_line = calloc(inputs, sizeof(uint32_t));
    rounding->line_of_column = calloc(inputs, sizeof(uint32_t));
    rounding->column_weights = calloc(inputs, sizeof(float));
    rounding->inverse_pivots = calloc(inputs, sizeof(float));
    rounding->corrections = calloc(inputs, sizeof(float));
    if (!rounding->first_rows || !rounding->column_of_line || !rounding->line_of_column || !rounding->column_weights ||
        !rounding->inverse_pivots || !rounding->corrections)
        return CLQI_OUT_OF_MEMORY(error);
    memcpy(rounding->first_rows, moments->first_rows, (moments->matrix_count + 1) * sizeof *rounding->first_rows);
    return CLQ_OK;
}

static clq_status prepare(clq_rounding *rounding, const clq_moments *moments, const clq_rounding_options *options,
                          clq_error *error)
{
    const float correction = options->correction == 0 ? default_correction : options->correction;
    CLQI_TRY(choose_run_columns(options->format, rounding->info.inputs, &rounding->run_columns, error));
    CLQI_TRY(allocate_arrays(rounding, moments, error));
    float *diagonal = rounding->column_weights;
    CLQI_TRY(clq_moments_importances(moments, diagonal, error));
    CLQI_TRY(choose_order(rounding, diagonal, error));
    double sum = 0;
    for (int64_t column = 0; column < moments->inputs; column++) {
        sum += fabsf(diagonal[column]);
        rounding->info.dead_inputs += diagonal[column] == 0;
        rounding->corrections[rounding->line_of_column[column]] = diagonal[column] == 0 ? 0 : correction;
    }
    CLQI_TRY(factor(rounding, moments, sum > 0 ? sum / (double)moments->inputs : 1, error));

    float *pivots = rounding->inverse_pivots;
    CLQI_TRY(clqi_matrix_diagonal(moments->context, &rounding->factor, pivots, error));
    for (int64_t line = 0; line < moments->inputs; line++) {
        rounding->column_weights[rounding->column_of_line[line]] = pivots[line];
        rounding->inverse_pivots[line] = 1 / pivots[line];
    }
    if (correction < 0)
        return CLQ_OK;
    CLQI_TRY(copy_in_order(rounding, moments->context, &moments->input_misses, true, &rounding->input_misses, error));
    return copy_in_order(rounding, moments->context, &moments->outputs, false, &rounding->outputs, error);
}

clq_status clq_rounding_create(const clq_moments *moments, const clq_rounding_options *given, clq_rounding **created,
                               clq_error *error)
{
    clq_rounding_options options;
    CLQI_TRY(clqi_moments_check(moments, error));
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    if (!created)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is nowhere to put the rounding");
    if (options.damping != 0 && !(options.damping >= 1e-9F && options.damping <= most_damping))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the damping is %g; it must be from 1e-9 to %g", options.damping,
                         most_damping);
    if (!(options.correction <= 1))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the correction is %g; it must be at most 1", options.correction);
    clq_rounding *rounding = malloc(sizeof *rounding);
    if (!rounding)
        return CLQI_OUT_OF_MEMORY(error);
    *rounding = (clq_rounding){
        .info = {(uint64_t)moments->inputs, moments->tokens,
                 .damping = options.damping == 0 ? default_damping : options.damping},
        .matrix_count = moments->matrix_count,
        .has_positive_scales = options.positive_scales,
        .has_targets = moments->form.has_targets,
    };
    const fenv_t mode = clqi_float_mode_reset();
    const clq_status status = prepare(rounding, moments, &options, error);
    clqi_float_mode_restore(&mode);
    if (status == CLQ_OK)
        *created = rounding;
    else
        clq_rounding_destroy(rounding);
    return status;
}

void clq_rounding_destroy(clq_rounding *rounding)
{
    if (!rounding)
        return;
    clqi_matrix_destroy(&rounding->factor);
    clqi_matrix_destroy(&rounding->input_misses);
    clqi_matrix_destroy(&rounding->outputs);
    free(rounding->first_rows);
    free(rounding->column_of_line);
    free(rounding->line_of_column);
    free(rounding->column_weights);
    free(rounding->inverse_pivots);
    free(rounding->corrections);
    free(rounding);
}

const clq_rounding_info *clq_rounding_describe(const clq_rounding *rounding)
{
    return rounding ? &rounding->info : NULL;
}
