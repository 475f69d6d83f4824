/* The search fixes each block's scales for the corrected weights. The feedback then chooses the codes, and for each run
 * one of the neighbouring grids. */
#include "ops/gguf/rounded.h"

#include <stdlib.h>

#include "base/memory.h"
#include "ops/gguf/quantize.h"
#include "ops/quantization/describe.h"
#include "ops/quantization/inspection.h"
#include "ops/rounding/tile.h"
#include "reference/gguf/neighbours.h"

typedef struct call {
    clqi_gguf_problem problem;
    clq_quantized blocks; /* on the host */
    clqi_rounded_tile tile;
    clqi_tile_grids grids;
    float *grid_array;
    uint8_t *codes; /* [rows, columns] */
} call;

int64_t clqi_gguf_run_columns(const clqi_gguf_type *type)
{
    return clqi_gguf_neighbour_count(type) > 1 ? type->run_values : 1;
}

static clqi_levels levels_of(const clqi_gguf_type *type)
{
    if (type->levels == CLQI_GGUF_INTEGERS)
        return (clqi_levels){CLQI_LEVELS_INTEGER, (float)type->codes.least, (float)type->codes.greatest, .bits = 8};
    if (type->levels == CLQI_GGUF_FP4)
        return (clqi_levels){CLQI_LEVELS_MINIFLOAT, -12, 12, .bits = 4, .mantissa_bits = 1, .min_exponent = 1};
    clqi_levels levels = {.kind = CLQI_LEVELS_TABLE};
    for (int32_t code = 0; code < 16; code++)
        levels.table[code] = clqi_gguf_level(type, code);
    return levels;
}

static clq_status allocate_arrays(call *work, clq_error *error)
{
    const clqi_gguf_type *type = work->problem.type;
    const clqi_rounded_tile *tile = &work->tile;
    const clqi_grids shape = {
        .candidates = tile->rounding->run_columns == type->run_values ? clqi_gguf_neighbour_count(type) : 1,
        .runs = tile->columns / type->run_values,
        .lanes = tile->lanes,
        .has_offsets = type->has_minimum,
        .levels = levels_of(type),
    };
    work->grid_array = calloc((size_t)clqi_step_count(&shape) * (1 + shape.has_offsets), sizeof(float));
    work->grids = (clqi_tile_grids){shape, work->grid_array, type->run_values, .group_rows = 1,
                                    .choices = calloc((size_t)(shape.runs * shape.lanes), 1)};
    work->codes = clqi_allocate((uint64_t)(tile->rows * tile->columns));
    if (!work->grid_array || !work->grids.choices || !work->codes)
        return CLQI_OUT_OF_MEMORY(error);
    return clq_quantized_allocate(&work->blocks, error);
}

static clq_status search(call *work, clq_error *error)
{
    const clqi_rounded_tile *tile = &work->tile;
    clq_tensor corrected = {.dtype = CLQ_F32, .rank = 2, .shape = {work->problem.rows, work->problem.columns}};
    work->blocks.options.importances = tile->rounding->column_weights;
    work->blocks.options.importance_count = work->problem.columns;
    CLQI_TRY(clq_buffer_create(tile->context, clq_tensor_bytes(&corrected), &corrected.buffer, error));
    clq_status status = clqi_rounded_tile_read(tile, clqi_data_of(&corrected), error);
    if (status == CLQ_OK)
        status = clqi_gguf_quantize(tile->context, &corrected, &work->blocks.options, &work->blocks, error);
    clq_buffer_destroy(corrected.buffer);
    return status;
}

/* Where a block's first run is in an array of [runs, lanes]. */
static int64_t first_run_of(const call *work, uint64_t block)
{
    const uint64_t blocks_per_row = work->problem.columns / work->problem.type->info.block_values;
    return (int64_t)(block % blocks_per_row * clqi_gguf_run_count(work->problem.type)) * work->tile.lanes +
           (int64_t)(block / blocks_per_row);
}

static uint8_t *bytes_of(const call *work, uint64_t block)
{
    return (uint8_t *)work->blocks.codes.data + block * work->problem.type->info.block_bytes;
}

/* The lanes that pad the tile keep steps of 0. */
static void make_grids(const call *work)
{
    const clqi_gguf_type *type = work->problem.type;
    const clqi_grids *shape = &work->grids.shape;
    clqi_gguf_block searched = {0};
    clqi_gguf_block moved = {0};
    for (uint64_t block = 0; block < clqi_gguf_block_count(&work->problem); block++) {
        clqi_gguf_unpack_scales(type, bytes_of(work, block), &searched);
        for (uint32_t run = 0; run < clqi_gguf_run_count(type); run++) {
            float *step = work->grid_array + first_run_of(work, block) + run * shape->lanes;
            for (uint32_t neighbour = 0; neighbour < shape->candidates; neighbour++) {
                clqi_gguf_move_run(type, &searched, run, neighbour, &moved);
                const clqi_gguf_grid grid = clqi_gguf_grid_of_run(type, &moved, run);
                *step = grid.step;
                if (shape->has_offsets)
                    step[clqi_step_count(shape)] = grid.offset;
                step += shape->runs * shape->lanes;
            }
        }
    }
}

static void pack_blocks(const call *work)
{
    const clqi_gguf_type *type = work->problem.type;
    const uint8_t *codes = work->codes;
    clqi_gguf_block searched = {0};
    clqi_gguf_block moved = {0};
    for (uint64_t block = 0; block < clqi_gguf_block_count(&work->problem); block++) {
        const uint8_t *choices = work->grids.choices + first_run_of(work, block);
        clqi_gguf_unpack_scales(type, bytes_of(work, block), &searched);
        for (uint32_t run = 0; run < clqi_gguf_run_count(type); run++)
            clqi_gguf_move_run(type, &searched, run, choices[run * work->tile.lanes], &moved);
        for (uint32_t i = 0; i < type->info.block_values; i++)
            moved.codes[i] = *codes++ + type->codes.least;
        clqi_gguf_pack(type, &moved, bytes_of(work, block));
    }
}

static clq_status round_tile(call *work, const clq_tensor *target, clq_error *error)
{
    CLQI_TRY(allocate_arrays(work, error));
    CLQI_TRY(search(work, error));
    make_grids(work);
    CLQI_TRY(clqi_rounded_tile_round(&work->tile, &work->grids, error));
    CLQI_TRY(clqi_rounded_tile_pack(&work->tile, 8, 0, (clqi_data){.host = work->codes}, error));
    pack_blocks(work);
    return clqi_tensor_write(target, work->blocks.codes.data, error);
}

clq_status clqi_gguf_quantize_rounded(clq_context *context, const clq_rounding *rounding, size_t matrix,
                                      uint64_t first_row, const clq_tensor *weights,
                                      const clq_quantize_options *options, const clq_quantized *output,
                                      clq_error *error)
{
    call work = {0};
    CLQI_TRY(clqi_gguf_describe(weights, options, &work.problem, &work.blocks, error));
    CLQI_TRY(clqi_check_parts(output, &work.blocks, error));
    if (work.problem.rows == 0)
        return CLQ_OK;
    clq_status status = clqi_rounded_tile_open(context, rounding, matrix, first_row, weights, &work.tile, error);
    if (status == CLQ_OK)
        status = round_tile(&work, &output->codes, error);
    clqi_rounded_tile_close(&work.tile);
    clq_quantized_free(&work.blocks);
    free(work.grid_array);
    free(work.grids.choices);
    free(work.codes);
    return status;
}
