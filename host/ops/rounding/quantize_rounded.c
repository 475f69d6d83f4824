/* Calibrated rounding into the schemes of clq_quantize(): their candidate scales, and how those are stored. */
#include <stdlib.h>

#include "base/float_mode.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/tensor.h"
#include "ops/gguf/rounded.h"
#include "ops/quantization/describe.h"
#include "ops/quantization/inspection.h"
#include "ops/rounding/tile.h"
#include "reference/candidates.h"
#include "reference/floats.h"

/* One call. Arrays by run and lane are [runs, lanes]; a group of several rows has its range at its first. */
typedef struct call {
    const clq_quantized *output;
    clqi_description description;
    clqi_rounded_tile tile;
    clqi_tile_grids grids;
    float *grid_array, *downloaded;
    int32_t *negative, *positive; /* the bits of each range */
    clqi_quantized_arrays stored; /* the scales and zero points, on the host */
} call;

static int32_t greater(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

/* A fixed count lets the compiler use vectors. */
static void widen_ranges(int32_t *restrict negative, int32_t *restrict positive, const float *restrict values)
{
    for (int i = 0; i < CLQI_VECTOR_LANES; i++) {
        const uint32_t bits = clqi_f32_bits(values[i]);
        negative[i] = greater(negative[i], (int32_t)(bits ^ CLQI_F32_SIGN));
        positive[i] = greater(positive[i], (int32_t)bits);
    }
}

static clq_status find_ranges(call *work, clq_error *error)
{
    const clqi_rounded_tile *tile = &work->tile;
    const float *values = clqi_buffer_host(tile->weights.buffer);
    if (!values) {
        const uint64_t bytes = (uint64_t)(tile->columns * tile->weights.stride) * sizeof *values;
        values = work->downloaded = clqi_allocate(bytes);
        CLQI_TRY(values ? clq_buffer_read(tile->weights.buffer, 0, work->downloaded, bytes, error)
                        : CLQI_OUT_OF_MEMORY(error));
    }
    for (int64_t column = 0; column < tile->columns; column++) {
        const float *line = values + tile->rounding->line_of_column[column] * tile->weights.stride;
        const int64_t first = column / work->grids.run_columns * tile->lanes;
        for (int64_t lane = 0; lane < tile->lanes; lane += CLQI_VECTOR_LANES)
            widen_ranges(work->negative + first + lane, work->positive + first + lane, line + lane);
    }
    for (int64_t row = 0; row < tile->rows; row++) {
        const int64_t above = row % work->grids.group_rows;
        for (int64_t at = row; above && at < work->grids.shape.runs * tile->lanes; at += tile->lanes) {
            work->negative[at - above] = greater(work->negative[at - above], work->negative[at]);
            work->positive[at - above] = greater(work->positive[at - above], work->positive[at]);
        }
    }
    return CLQ_OK;
}

static clqi_range range_at(const call *work, int64_t at)
{
    return (clqi_range){(uint32_t)work->negative[at], (uint32_t)work->positive[at]};
}

static uint64_t group_number(const call *work, int64_t run, int64_t row)
{
    return (uint64_t)(row / work->grids.group_rows * work->grids.shape.runs + run);
}

/* The lanes that pad the tile repeat its last row's grids. */
static void make_grids(const call *work)
{
    const clqi_quantization *problem = &work->description.problem;
    const clqi_grids *shape = &work->grids.shape;
    clqi_scale scales[CLQI_MAX_CANDIDATES] = {0};
    for (int64_t run = 0; run < shape->runs; run++)
        for (int64_t row = 0; row < shape->lanes; row++) {
            const int64_t at = run * shape->lanes + row;
            const bool starts_group = row < work->tile.rows && row % work->grids.group_rows == 0;
            if (starts_group && problem->has_given_scales)
                scales[0] = clqi_scale_load(problem, &work->stored, group_number(work, run, row));
            else if (starts_group)
                clqi_candidates_of(problem, range_at(work, at), 0, (int32_t)shape->candidates, scales);
            for (int64_t i = 0; i < shape->candidates; i++) {
                float *step = &work->grid_array[i * shape->runs * shape->lanes + at];
                *step = scales[i].step;
                if (shape->has_offsets)
                    step[clqi_step_count(shape)] = (float)scales[i].zero_point * scales[i].step;
            }
        }
}

static clq_status store_scales(const call *work, clq_error *error)
{
    const clqi_quantization *problem = &work->description.problem;
    for (int64_t run = 0; run < work->grids.shape.runs; run++)
        for (int64_t row = 0; row < work->tile.rows; row += work->grids.group_rows) {
            const int64_t at = run * work->tile.lanes + row;
            clqi_scale scale;
            clqi_candidates_of(problem, range_at(work, at), work->grids.choices[at], work->grids.choices[at] + 1,
                               &scale);
            clqi_scale_store(problem, &work->stored, group_number(work, run, row), &scale);
        }
    CLQI_TRY(clqi_tensor_write(&work->output->scales, work->stored.scales, error));
    return work->grids.shape.has_offsets
               ? clqi_tensor_write(&work->output->zero_points, work->stored.zero_points, error)
               : CLQ_OK;
}

static clq_status load_scales(const call *work, clq_error *error)
{
    const clq_tensor *scales = &work->output->scales, *zero_points = &work->output->zero_points;
    CLQI_TRY(clqi_check_given_scales(work->output, work->description.problem.element, error));
    CLQI_TRY(clqi_tensor_read(scales, 0, work->stored.scales, clq_tensor_bytes(scales), error));
    return work->grids.shape.has_offsets
               ? clqi_tensor_read(zero_points, 0, work->stored.zero_points, clq_tensor_bytes(zero_points), error)
               : CLQ_OK;
}

static clq_status lay_out_grids(call *work, clq_error *error)
{
    const clqi_quantization *problem = &work->description.problem;
    const clqi_geometry *groups = &work->description.groups;
    if (work->description.parts.options.layout != CLQ_LAYOUT_ROWS || groups->extent[0] != 1 ||
        groups->extent[2] != (uint64_t)work->tile.columns)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "a rounding or importances need the rows layout, and groups that run along the rows");
    const clqi_grids shape = {
        .candidates = problem->has_given_scales ? 1 : clqi_candidate_count(problem),
        .runs = (int64_t)clqi_groups_along(groups, 2),
        .lanes = work->tile.lanes,
        .has_offsets = clqi_has_zero_points(problem->element),
        .levels = clqi_levels_of(problem->element),
    };
    const size_t each = (size_t)(shape.runs * shape.lanes);
    work->grid_array = clqi_allocate((uint64_t)clqi_step_count(&shape) * (1 + shape.has_offsets) * sizeof(float));
    work->grids =
        (clqi_tile_grids){shape, work->grid_array, (int64_t)groups->group[2], (int64_t)groups->group[1], malloc(each)};
    work->negative = calloc(each, sizeof(int32_t));
    work->positive = calloc(each, sizeof(int32_t));
    work->stored =
        (clqi_quantized_arrays){.scales = calloc(each, sizeof(float)), .zero_points = calloc(each, sizeof(int32_t))};
    const bool has_all = work->grid_array && work->grids.choices && work->negative && work->positive &&
                         work->stored.scales && work->stored.zero_points;
    return has_all ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

/* As in clq_quantize(), it comes from the weights before their correction. */
static clq_status settle_global_scale(clq_context *context, const clq_tensor *weights, call *work, clq_error *error)
{
    clqi_quantization *problem = &work->description.problem;
    if (problem->global_scale == 0) {
        float least, greatest;
        CLQI_TRY(clq_tensor_extremes(context, weights, &least, &greatest, error));
        problem->global_scale = clqi_nvfp4_global_scale(-least > greatest ? -least : greatest);
    }
    return clqi_tensor_write(&work->output->global_scale, &problem->global_scale, error);
}

static clq_status round_tile(call *work, clq_error *error)
{
    clqi_quantization *problem = &work->description.problem;
    const clqi_element *element = problem->element;
    const bool is_signed_integer = element->is_integer && element->low < 0;
    const bool may_be_negative = element->signed_denominator && !work->tile.rounding->has_positive_scales;
    problem->rule = may_be_negative ? CLQ_RULE_SIGNED : CLQ_RULE_SEARCH;
    CLQI_TRY(lay_out_grids(work, error));
    CLQI_TRY(problem->has_given_scales ? load_scales(work, error) : find_ranges(work, error));
    make_grids(work);
    CLQI_TRY(clqi_rounded_tile_round(&work->tile, &work->grids, error));
    if (!problem->has_given_scales)
        CLQI_TRY(store_scales(work, error));
    const uint32_t flipped_bits = is_signed_integer && !problem->has_biased_codes ? (uint32_t)-element->low : 0;
    return clqi_rounded_tile_pack(&work->tile, clqi_code_bits(element), flipped_bits,
                                  clqi_data_of(&work->output->codes), error);
}

static clq_status quantize(clq_context *context, const clq_rounding *rounding, size_t matrix, uint64_t first_row,
                           const clq_tensor *weights, const clq_quantize_options *options, call *work, clq_error *error)
{
    if (clqi_names_gguf_type(options))
        return clqi_gguf_quantize_rounded(context, rounding, matrix, first_row, weights, options, work->output, error);
    CLQI_TRY(clqi_describe(weights, options, &work->description, error));
    if (work->description.parts.options.importances)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "a rounding weighs the columns itself, so it takes no importances");
    CLQI_TRY(clqi_check_parts(work->output, &work->description.parts, error));
    if (clqi_scale_format(&work->description.problem) == CLQ_SCALE_E4M3)
        CLQI_TRY(settle_global_scale(context, weights, work, error));
    if (clqi_tensor_count(weights) == 0)
        return CLQ_OK;
    CLQI_TRY(clqi_rounded_tile_open(context, rounding, matrix, first_row, weights, &work->tile, error));
    return round_tile(work, error);
}

clq_status clq_quantize_rounded(clq_context *context, const clq_rounding *rounding, size_t matrix, uint64_t first_row,
                                const clq_tensor *weights, const clq_quantize_options *options,
                                const clq_quantized *output, clq_error *error)
{
    if (!context || !rounding || !output)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "clq_quantize_rounded() needs a context, a rounding and an output");
    CLQI_TRY(clqi_tensor_check_floats(weights, "the weights", error));
    call work = {.output = output};
    const fenv_t mode = clqi_float_mode_reset();
    const clq_status status =
        quantize(context, rounding, matrix, first_row, weights, options ? options : &output->options, &work, error);
    clqi_float_mode_restore(&mode);
    clqi_rounded_tile_close(&work.tile);
    free(work.grid_array);
    free(work.downloaded);
    free(work.grids.choices);
    free(work.negative);
    free(work.positive);
    free(work.stored.scales);
    free(work.stored.zero_points);
    return status;
}
