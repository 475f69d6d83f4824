/* Encoding a tile's rows for one output, and writing them to their places. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "jobs/checkpoint/packing.h"
#include "jobs/checkpoint/tile.h"
#include "reference/floats.h"

enum {
    EARLY_SYNC_BYTES = 256 << 10,
    /* The error is measured on evenly spaced rows: at least this many rows and values, and this share of them. */
    SAMPLE_ROWS = 8,
    SAMPLE_VALUES = 8192,
    SAMPLE_SHARE = 1024,
};

clq_status clqi_tile_write_part(clqi_tile_worker *worker, size_t product, clqi_tile *tile, clqi_part part,
                                uint64_t offset, const void *source, uint64_t bytes, clq_error *error)
{
    const clqi_product *output = &worker->job->products[product];
    const clqi_stored_tensor *stored = clqi_target_part(output, tile->tensor, part);
    if (!stored)
        return CLQ_OK;
    const size_t shard = output->targets[tile->tensor].shard;
    clqi_file *file = &worker->files[product];
    if (!file->path || worker->file_shards[product] != shard) {
        clqi_file_close(file);
        worker->file_shards[product] = shard;
        CLQI_TRY(clqi_output_add(&worker->job->output, output->shards[shard].name, file, error));
    }
    CLQI_TRY(clqi_file_write(file, stored->offset + offset, source, bytes, error));
    if (bytes >= EARLY_SYNC_BYTES)
        clqi_file_start_sync(file, stored->offset + offset, bytes);
    tile->written_bytes += bytes;
    return CLQ_OK;
}

/* Writes the tile's share of a part that has one row for every `rows_in_one` of the tensor. */
static clq_status write_rows(clqi_tile_worker *worker, size_t product, clqi_tile *tile, clqi_part part,
                             uint64_t rows_in_one, const void *source, clq_error *error)
{
    const clqi_stored_tensor *stored = clqi_target_part(&worker->job->products[product], tile->tensor, part);
    const uint64_t row_bytes = stored->bytes / stored->shape[0];
    return clqi_tile_write_part(worker, product, tile, part, tile->first / rows_in_one * row_bytes, source,
                                clqi_divide_up(tile->count, rows_in_one) * row_bytes, error);
}

static clq_status write_codes(clqi_tile_worker *worker, size_t product, clqi_tile *tile, const clq_tensor *codes,
                              clq_error *error)
{
    const clqi_stored_tensor *stored =
        clqi_target_part(&worker->job->products[product], tile->tensor, CLQI_PART_VALUES);
    const uint64_t row_bytes = clq_tensor_bytes(codes) / tile->count,
                   stored_row_bytes = stored->bytes / stored->shape[0];
    if (row_bytes == stored_row_bytes)
        return write_rows(worker, product, tile, CLQI_PART_VALUES, 1, codes->data, error);
    /* Each row ends with a whole word. */
    CLQI_TRY(clqi_scratch_reserve(&worker->staging, tile->count * stored_row_bytes, error));
    char *padded = memset(worker->staging.data, 0, tile->count * stored_row_bytes);
    for (uint64_t row = 0; row < tile->count; row++)
        memcpy(padded + row * stored_row_bytes, (const char *)codes->data + row * row_bytes, row_bytes);
    return write_rows(worker, product, tile, CLQI_PART_VALUES, 1, padded, error);
}

static clq_status write_zero_points(clqi_tile_worker *worker, size_t product, clqi_tile *tile,
                                    const clq_tensor *zero_points, clq_error *error)
{
    const uint64_t groups = clq_tensor_bytes(zero_points) / sizeof(int32_t) / tile->count;
    CLQI_TRY(clqi_scratch_reserve(&worker->staging, clq_tensor_bytes(zero_points), error));
    clqi_pack_zero_points(zero_points->data, tile->count, groups, worker->staging.data);
    return write_rows(worker, product, tile, CLQI_PART_ZERO_POINTS, 8, worker->staging.data, error);
}

/* The parts that are a number or two go out with the first tile. */
static clq_status write_constants(clqi_tile_worker *worker, size_t product, clqi_tile *tile, float global_scale,
                                  clq_error *error)
{
    const clqi_job *job = worker->job;
    const float input_scale =
        clqi_job_input_scale(job, job->products[product].targets[tile->tensor].recipe, tile->tensor);
    CLQI_TRY(clqi_tile_write_part(worker, product, tile, CLQI_PART_GLOBAL_SCALE, 0, &global_scale, 4, error));
    CLQI_TRY(clqi_tile_write_part(worker, product, tile, CLQI_PART_INPUT_SCALE, 0, &input_scale, 4, error));
    return clqi_tile_write_part(worker, product, tile, CLQI_PART_SHAPE, 0, job->model.table.tensors[tile->tensor].shape,
                                2 * sizeof(uint64_t), error);
}

static uint64_t sample_stride(const clqi_job *job, size_t tensor)
{
    const uint64_t *shape = job->model.table.tensors[tensor].shape;
    const uint64_t rows = clqi_max(SAMPLE_ROWS, clqi_max(SAMPLE_VALUES / shape[1], shape[0] / SAMPLE_SHARE));
    /* Odd, so that it does not keep to one place in every attention head. */
    return clqi_context_verify(job->context) == CLQ_VERIFY_ALL ? 1 : (shape[0] / rows) | 1;
}

static clq_status measure_error(clqi_tile_worker *worker, size_t product, clqi_tile *tile, const clq_tensor *values,
                                const clq_quantized *quantized, clq_error *error)
{
    const clqi_recipe *recipe = worker->job->products[product].targets[tile->tensor].recipe;
    const uint64_t stride = sample_stride(worker->job, tile->tensor), columns = values->shape[1];
    CLQI_TRY(clqi_scratch_reserve(&worker->staging, columns * sizeof(float), error));
    const clq_tensor decoded = {.dtype = CLQ_F32, .rank = 2, .shape = {1, columns}, .data = worker->staging.data};
    clq_quantized one;
    CLQI_TRY(clq_quantized_describe(&decoded, &quantized->options, &one, error));
    one.global_scale.data = quantized->global_scale.data;
    for (uint64_t row = (stride + stride / 2 - tile->first % stride) % stride; row < tile->count; row += stride) {
        one.codes.data = (char *)quantized->codes.data + row * clq_tensor_bytes(&one.codes);
        one.scales.data =
            (char *)quantized->scales.data + row / recipe->info->block_rows * clq_tensor_bytes(&one.scales);
        if (one.zero_points.dtype)
            one.zero_points.data = (char *)quantized->zero_points.data + row * clq_tensor_bytes(&one.zero_points);
        CLQI_TRY(clq_dequantize(worker->reference, &one, &decoded, error));
        clqi_error_stats stats = {0};
        clqi_error_stats_add(&stats, (const char *)values->data + row * columns * clq_dtype_size(values->dtype),
                             values->dtype, decoded.data, CLQ_F32, columns);
        clqi_error_stats_merge(&tile->errors[product], &stats, (double)stride);
    }
    return CLQ_OK;
}

/* transformers narrows the global scale to bf16, so the codes are made for a value that survives that. */
static float loadable_global_scale(float largest)
{
    return clqi_f32_from_bits(clqi_f32_bits(clq_nvfp4_global_scale(largest)) & 0xFFFF0000U);
}

clq_status clqi_tile_write_quantized(clqi_tile_worker *worker, size_t product, clqi_tile *tile,
                                     const clq_tensor *values, clq_error *error)
{
    const clqi_recipe *recipe = worker->job->products[product].targets[tile->tensor].recipe;
    clq_quantize_options options = recipe->options;
    float global_scale = 0;
    clq_quantized quantized;
    if (clqi_recipe_has_global_scale(recipe))
        options.global_scale = loadable_global_scale(tile->largest);
    CLQI_TRY(clq_quantized_describe(values, &options, &quantized, error));
    CLQI_TRY(clqi_scratch_reserve(&worker->scales, clq_tensor_bytes(&quantized.scales), error));
    quantized.codes.data = worker->codes.host;
    quantized.scales.data = worker->scales.data;
    quantized.global_scale.data = quantized.global_scale.dtype ? &global_scale : NULL;
    if (options.asymmetric) {
        CLQI_TRY(clqi_scratch_reserve(&worker->zero_points, clq_tensor_bytes(&quantized.zero_points), error));
        quantized.zero_points.data = worker->zero_points.data;
    }
    const clq_status status = clq_quantize(worker->context, values, &options, &quantized, error);
    if (status != CLQ_OK)
        return status == CLQ_NOT_FINITE ? clqi_tile_name_not_finite(tile, values, error) : status;

    CLQI_TRY(measure_error(worker, product, tile, values, &quantized, error));
    CLQI_TRY(write_codes(worker, product, tile, &quantized.codes, error));
    CLQI_TRY(
        write_rows(worker, product, tile, CLQI_PART_SCALES, recipe->info->block_rows, quantized.scales.data, error));
    if (options.asymmetric)
        CLQI_TRY(write_zero_points(worker, product, tile, &quantized.zero_points, error));
    return tile->first == 0 ? write_constants(worker, product, tile, options.global_scale, error) : CLQ_OK;
}

static clq_status change_dtype(const clq_tensor *values, clq_dtype dtype, void *target, clq_error *error)
{
    for (uint64_t i = 0; i < values->shape[0] * values->shape[1]; i++) {
        const float value = clqi_load_float(values->data, values->dtype, i);
        clqi_store_float(target, dtype, i, value);
        if (fabsf(value) > 65504 && isfinite(value) && isinf(clqi_load_float(target, dtype, i)))
            return CLQI_FAIL(error, CLQ_NOT_FINITE, "its value %g is too large for %s", value, clq_dtype_name(dtype));
    }
    return CLQ_OK;
}

clq_status clqi_tile_write_plain(clqi_tile_worker *worker, size_t product, clqi_tile *tile, const clq_tensor *values,
                                 clq_error *error)
{
    const clqi_target *target = &worker->job->products[product].targets[tile->tensor];
    const clq_dtype dtype = clqi_stored_dtype_native(clqi_job_plain_dtype(worker->job, tile->tensor));
    const uint64_t element = clq_dtype_size(dtype), columns = values->shape[1], bytes = tile->count * columns * element;
    const void *rows = values->data;
    if (dtype != values->dtype) {
        CLQI_TRY(clqi_scratch_reserve(&worker->staging, bytes, error));
        CLQI_TRY(change_dtype(values, dtype, worker->staging.data, error));
        rows = worker->staging.data;
    }
    if (!target->column_stride)
        return clqi_tile_write_part(worker, product, tile, CLQI_PART_VALUES, tile->first * columns * element, rows,
                                    bytes, error);
    CLQI_TRY(clqi_scratch_reserve(&worker->transposed, bytes, error));
    clqi_transpose(rows, tile->count, columns, element, worker->transposed.data);
    const uint64_t run = tile->count * element, start = target->offset + tile->first * element;
    for (uint64_t column = 0; column < columns; column++)
        CLQI_TRY(clqi_tile_write_part(worker, product, tile, CLQI_PART_VALUES, start + column * target->column_stride,
                                      (const char *)worker->transposed.data + column * run, run, error));
    return CLQ_OK;
}
