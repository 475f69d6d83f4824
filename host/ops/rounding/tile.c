#include "ops/rounding/tile.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/tensor.h"

static clq_status borrow(clq_context *context, const clqi_matrix *original, clqi_matrix *borrowed, clq_error *error)
{
    *borrowed = *original;
    borrowed->buffer = NULL;
    return original->buffer ? clqi_buffer_borrow(context, original->buffer, &borrowed->buffer, error) : CLQ_OK;
}

/* Leaves in `errors` the sum of miss times input, for the tile's rows. From targets it is that plus the weights times
 * the damped Hessian, which spares a product: the solution is then the change plus the weights. */
static clq_status sum_misses(const clqi_rounded_tile *tile, const clqi_matrix *input_misses, const clqi_matrix *outputs,
                             int64_t stacked_row, clq_error *error)
{
    const clqi_matrix *misses = &tile->errors;
    const clqi_gathering slice = {.source_lanes = outputs->buffer ? tile->rows : 0,
                                  .source = clqi_lines_from(outputs, 0, stacked_row),
                                  .dtype = CLQ_F32};
    CLQI_TRY(clqi_matrix_gather(tile->context, slice, clqi_matrix_data(outputs), NULL, misses, error));
    if (tile->rounding->has_targets)
        CLQI_TRY(clqi_matrix_combine(tile->context, misses, tile->rounding->added, &tile->weights, NULL, misses, NULL,
                                     error));
    if (!input_misses->buffer)
        return CLQ_OK;
    const clqi_product product = {.rows = tile->columns,
                                  .columns = tile->lanes,
                                  .depth = tile->columns,
                                  .a = clqi_lines_from(input_misses, 0, 0),
                                  .b = clqi_lines_from(&tile->weights, 0, 0),
                                  .c = clqi_lines_from(misses, 0, 0)};
    const clqi_data data[] = {clqi_matrix_data(input_misses), clqi_matrix_data(&tile->weights),
                              clqi_matrix_data(misses)};
    return clqi_dispatch(tile->context, &clqi_matmul_operation, &product, data, error);
}

static clq_status correct(const clqi_rounded_tile *tile, int64_t stacked_row, clq_error *error)
{
    clq_context *context = tile->context;
    const clq_rounding *rounding = tile->rounding;
    clqi_matrix input_misses = {0}, outputs = {0};
    clq_status status = borrow(context, &rounding->input_misses, &input_misses, error);
    if (status == CLQ_OK)
        status = borrow(context, &rounding->outputs, &outputs, error);
    if (status == CLQ_OK)
        status = sum_misses(tile, &input_misses, &outputs, stacked_row, error);
    clqi_matrix_destroy(&input_misses);
    clqi_matrix_destroy(&outputs);
    CLQI_TRY(status);

    const clqi_matrix *change = &tile->errors, *weights = &tile->weights;
    CLQI_TRY(clqi_matrix_solve(context, &tile->factor, 1, change, error));
    CLQI_TRY(clqi_matrix_combine(context, change, 0, NULL, rounding->inverse_pivots, change, NULL, error));
    CLQI_TRY(clqi_matrix_solve(context, &tile->factor, -1, change, error));
    CLQI_TRY(clqi_matrix_combine(context, change, -1, rounding->has_targets ? weights : NULL, rounding->corrections,
                                 change, NULL, error));
    return clqi_matrix_combine(context, weights, 1, change, NULL, weights, NULL, error);
}

static clq_status place_rows(const clqi_rounded_tile *tile, size_t matrix, uint64_t first_row, int64_t *stacked_row,
                             clq_error *error)
{
    const clq_rounding *rounding = tile->rounding;
    *stacked_row = 0;
    if (rounding->matrix_count == 0)
        return CLQ_OK;
    if (matrix >= rounding->matrix_count)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is no matrix %zu in a stage of %zu", matrix,
                         rounding->matrix_count);
    const int64_t rows = rounding->first_rows[matrix + 1] - rounding->first_rows[matrix];
    if (clqi_add(first_row, (uint64_t)tile->rows) > (uint64_t)rows)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%" PRId64 " rows from row %" PRIu64 " do not fit the stage's matrix %zu, which has %" PRId64,
                         tile->rows, first_row, matrix, rows);
    *stacked_row = rounding->first_rows[matrix] + (int64_t)first_row;
    return CLQ_OK;
}

clq_status clqi_rounded_tile_open(clq_context *context, const clq_rounding *rounding, size_t matrix, uint64_t first_row,
                                  const clq_tensor *weights, clqi_rounded_tile *tile, clq_error *error)
{
    *tile = (clqi_rounded_tile){.context = context, .rounding = rounding, .columns = (int64_t)rounding->info.inputs};
    const uint64_t columns = weights->rank ? weights->shape[weights->rank - 1] : 1;
    if (columns != rounding->info.inputs)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the weights have %" PRIu64 " columns, but the stage has %" PRIu64 " inputs", columns,
                         rounding->info.inputs);
    tile->rows = (int64_t)(clqi_tensor_count(weights) / columns);
    tile->lanes = (int64_t)clqi_round_up((uint64_t)tile->rows, CLQI_VECTOR_LANES);
    int64_t stacked_row;
    CLQI_TRY(place_rows(tile, matrix, first_row, &stacked_row, error));
    CLQI_TRY(borrow(context, &rounding->factor, &tile->factor, error));
    CLQI_TRY(clqi_matrix_create(context, tile->columns, tile->lanes, &tile->weights, error));
    CLQI_TRY(clqi_matrix_create(context, tile->columns, tile->lanes, &tile->sums, error));
    CLQI_TRY(clqi_matrix_create(context, tile->columns, tile->lanes, &tile->errors, error));
    CLQI_TRY(clq_buffer_create(context, (uint64_t)(tile->columns * tile->weights.stride), &tile->codes, error));

    const clqi_gathering transposed = {.source_lanes = tile->rows,
                                       .source = {0, tile->columns},
                                       .dtype = weights->dtype,
                                       .maps_lines = true,
                                       .transposes = true,
                                       .scatters = true};
    CLQI_TRY(clqi_matrix_gather(context, transposed, clqi_data_of(weights), rounding->line_of_column, &tile->weights,
                                error));
    if (rounding->input_misses.buffer || rounding->outputs.buffer)
        CLQI_TRY(correct(tile, stacked_row, error));
    bool is_finite = true;
    CLQI_TRY(clqi_matrix_combine(context, &tile->weights, 0, NULL, NULL, &tile->sums, &is_finite, error));
    if (is_finite)
        return CLQ_OK;
    float least, greatest;
    CLQI_TRY(clq_tensor_extremes(context, weights, &least, &greatest, error));
    return CLQI_FAIL(error, CLQ_NOT_FINITE, "the correction for earlier layers' error overflows f32");
}

void clqi_rounded_tile_close(clqi_rounded_tile *tile)
{
    clqi_matrix_destroy(&tile->factor);
    clqi_matrix_destroy(&tile->weights);
    clqi_matrix_destroy(&tile->sums);
    clqi_matrix_destroy(&tile->errors);
    clq_buffer_destroy(tile->codes);
    tile->codes = NULL;
}

clq_status clqi_rounded_tile_read(const clqi_rounded_tile *tile, clqi_data values, clq_error *error)
{
    const clqi_gathering problem = {
        tile->rows,         tile->columns,    tile->columns,      clqi_lines_from(&tile->weights, 0, 0),
        {0, tile->columns}, .dtype = CLQ_F32, .maps_lanes = true, .transposes = true,
    };
    const clqi_data data[] = {clqi_matrix_data(&tile->weights), {0}, {.host = tile->rounding->line_of_column}, values};
    return clqi_dispatch(tile->context, &clqi_gather_operation, &problem, data, error);
}

static uint8_t cheapest(const clqi_grids *shape, const float *costs, int64_t first, int64_t count)
{
    uint8_t best = 0;
    double least = INFINITY;
    for (int64_t candidate = 0; candidate < shape->candidates; candidate++) {
        double cost = 0;
        for (int64_t i = 0; i < count; i++)
            cost += costs[candidate * shape->runs * shape->lanes + first + i];
        best = cost < least ? (uint8_t)candidate : best;
        least = cost < least ? cost : least;
    }
    return best;
}

/* Chooses each group's candidate by rounding to nearest, and copies those grids to `chosen`. */
static clq_status search(const clqi_rounded_tile *tile, const clqi_tile_grids *grids, float *chosen, clq_error *error)
{
    const clqi_grids *shape = &grids->shape;
    float *costs = clqi_allocate((uint64_t)clqi_step_count(shape) * sizeof *costs);
    if (!costs)
        return CLQI_OUT_OF_MEMORY(error);
    const clqi_weighted_search problem = {*shape, tile->columns, grids->run_columns, tile->weights.stride};
    const clqi_data data[] = {clqi_matrix_data(&tile->weights),
                              {.host = tile->rounding->line_of_column},
                              {.host = tile->rounding->column_weights},
                              {.host = (void *)grids->array},
                              {.host = costs}};
    const clq_status status = clqi_dispatch(tile->context, &clqi_weighted_search_operation, &problem, data, error);
    const int64_t each = shape->runs * shape->lanes;
    for (int64_t at = 0; status == CLQ_OK && at < each; at++) {
        const int64_t row = at % shape->lanes, left = tile->rows - row;
        const bool starts_group = left > 0 && row % grids->group_rows == 0;
        const uint8_t choice = grids->choices[at] =
            starts_group ? cheapest(shape, costs, at, left < grids->group_rows ? left : grids->group_rows)
                         : grids->choices[at - 1];
        chosen[at] = grids->array[choice * each + at];
        if (shape->has_offsets)
            chosen[each + at] = grids->array[clqi_step_count(shape) + choice * each + at];
    }
    free(costs);
    return status;
}

/* What the panels of one pass share. */
typedef struct feedback_pass {
    const clqi_rounded_tile *tile;
    clqi_grids shape;
    clq_buffer *run_of_line, *grids, *choices;
} feedback_pass;

static clq_status round_panel(const clqi_sweep *sweep, int64_t first_line, int64_t count, clq_error *error)
{
    const feedback_pass *pass = sweep->user;
    const clqi_rounded_tile *tile = pass->tile;
    const int64_t run_lines = pass->shape.candidates > 1 ? tile->rounding->run_columns : count;
    const clqi_feedback problem = {pass->shape, first_line, count, run_lines, tile->factor.stride, tile->sums.stride};
    const clqi_data data[] = {
        clqi_matrix_data(&tile->factor), clqi_matrix_data(&tile->weights), clqi_matrix_data(&tile->sums),
        {.buffer = pass->run_of_line},   {.buffer = pass->grids},          clqi_matrix_data(&tile->errors),
        {.buffer = tile->codes},         {.buffer = pass->choices},
    };
    return clqi_dispatch(tile->context, &clqi_feedback_operation, &problem, data, error);
}

static clq_status upload(clq_context *context, const void *array, uint64_t bytes, clq_buffer **buffer, clq_error *error)
{
    CLQI_TRY(clq_buffer_create(context, bytes, buffer, error));
    return clq_buffer_write(*buffer, 0, array, bytes, error);
}

static clq_status feed_back(feedback_pass *pass, const clqi_tile_grids *grids, float *chosen, uint32_t *run_of_line,
                            clq_error *error)
{
    const clqi_rounded_tile *tile = pass->tile;
    const float *array = grids->array;
    if (pass->shape.candidates > 1 && (grids->run_columns != tile->rounding->run_columns || grids->group_rows > 1)) {
        CLQI_TRY(search(tile, grids, chosen, error));
        pass->shape.candidates = 1;
        array = chosen;
    }
    for (int64_t line = 0; line < tile->columns; line++)
        run_of_line[line] = (uint32_t)(tile->rounding->column_of_line[line] / grids->run_columns);
    const uint64_t floats = (uint64_t)clqi_step_count(&pass->shape) * (pass->shape.has_offsets ? 2 : 1);
    const uint64_t choices = pass->shape.candidates > 1 ? (uint64_t)(pass->shape.runs * pass->shape.lanes) : 0;
    CLQI_TRY(
        upload(tile->context, run_of_line, (uint64_t)tile->columns * sizeof *run_of_line, &pass->run_of_line, error));
    CLQI_TRY(upload(tile->context, array, floats * sizeof *array, &pass->grids, error));
    CLQI_TRY(clq_buffer_create(tile->context, choices, &pass->choices, error));
    const clqi_sweep sweep = {tile->context, &tile->factor, &tile->errors, &tile->sums, -1, false, round_panel, pass};
    CLQI_TRY(clqi_sweep_lines(&sweep, error));
    return choices ? clq_buffer_read(pass->choices, 0, grids->choices, choices, error) : CLQ_OK;
}

clq_status clqi_rounded_tile_round(clqi_rounded_tile *tile, const clqi_tile_grids *grids, clq_error *error)
{
    feedback_pass pass = {.tile = tile, .shape = grids->shape};
    float *chosen = clqi_allocate(2 * (uint64_t)(grids->shape.runs * grids->shape.lanes) * sizeof *chosen);
    uint32_t *run_of_line = clqi_allocate((uint64_t)tile->columns * sizeof *run_of_line);
    const clq_status status =
        chosen && run_of_line ? feed_back(&pass, grids, chosen, run_of_line, error) : CLQI_OUT_OF_MEMORY(error);
    clq_buffer_destroy(pass.run_of_line);
    clq_buffer_destroy(pass.grids);
    clq_buffer_destroy(pass.choices);
    free(run_of_line);
    free(chosen);
    return status;
}

clq_status clqi_rounded_tile_pack(const clqi_rounded_tile *tile, uint32_t code_bits, uint32_t flipped_bits,
                                  clqi_data packed, clq_error *error)
{
    const clqi_code_packing problem = {tile->rows, tile->columns, tile->weights.stride, code_bits, flipped_bits};
    const clqi_data data[] = {{.buffer = tile->codes}, {.host = tile->rounding->line_of_column}, packed};
    return clqi_dispatch(tile->context, &clqi_pack_codes_operation, &problem, data, error);
}
