/* Reading a logical tensor's rows. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "jobs/checkpoint/model.h"
#include "jobs/checkpoint/packing.h"
#include "reference/floats.h"

clq_status clqi_scratch_reserve(clqi_scratch *scratch, uint64_t bytes, clq_error *error)
{
    if (scratch->data && bytes <= scratch->capacity)
        return CLQ_OK;
    free(scratch->data);
    scratch->data = clqi_allocate(bytes);
    scratch->capacity = bytes;
    return scratch->data ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static clq_status read_shard(clqi_model_reader *reader, const clqi_shard *shard, uint64_t offset, void *target,
                             uint64_t bytes, clq_error *error)
{
    if (reader->shard != shard) {
        clqi_file_close(&reader->file);
        reader->shard = NULL;
        CLQI_TRY(clqi_shard_open(shard, &reader->file, error));
        reader->shard = shard;
    }
    return clqi_file_read(&reader->file, offset, target, bytes, error);
}

static clq_status read_part(clqi_model_reader *reader, clqi_model_part part, uint64_t offset, uint64_t bytes,
                            clqi_scratch *scratch, clq_error *error)
{
    CLQI_TRY(clqi_scratch_reserve(scratch, bytes, error));
    return read_shard(reader, part.shard, part.stored->offset + offset, scratch->data, bytes, error);
}

clq_status clqi_model_read_bytes(clqi_model_reader *reader, size_t index, uint64_t offset, void *target, uint64_t bytes,
                                 clq_error *error)
{
    const clqi_model_source *source = &reader->model->sources[index];
    return read_shard(reader, source->values.shard, source->offset + offset, target, bytes, error);
}

static clq_status read_transposed(clqi_model_reader *reader, size_t index, uint64_t first_row, const clq_tensor *tile,
                                  clq_error *error)
{
    const uint64_t stride = reader->model->sources[index].column_stride, element = clq_dtype_size(tile->dtype);
    const uint64_t run = tile->shape[0] * element;
    CLQI_TRY(clqi_scratch_reserve(&reader->staging, clq_tensor_bytes(tile), error));
    for (uint64_t column = 0; column < tile->shape[1]; column++)
        CLQI_TRY(clqi_model_read_bytes(reader, index, column * stride + first_row * element,
                                       (char *)reader->staging.data + column * run, run, error));
    clqi_transpose(reader->staging.data, tile->shape[1], tile->shape[0], element, tile->data);
    return CLQ_OK;
}

static clq_status read_codes(clqi_model_reader *reader, const clqi_model_source *source, uint64_t first_row,
                             clq_quantized *tile, clq_error *error)
{
    const uint64_t rows = tile->shape[0], row_bytes = clq_tensor_bytes(&tile->codes) / rows;
    const uint64_t stored_row_bytes = source->values.stored->bytes / source->values.stored->shape[0];
    CLQI_TRY(read_part(reader, source->values, first_row * stored_row_bytes, rows * stored_row_bytes, &reader->codes,
                       error));
    char *codes = tile->codes.data = reader->codes.data;
    for (uint64_t row = 1; row < rows && row_bytes < stored_row_bytes; row++)
        memmove(codes + row * row_bytes, codes + row * stored_row_bytes, row_bytes);
    return CLQ_OK;
}

static clq_status read_scales(clqi_model_reader *reader, const clqi_model_source *source, uint64_t first_row,
                              clq_quantized *tile, clq_error *error)
{
    const clqi_stored_tensor *scales = source->scales.stored;
    const uint64_t block_rows = source->format.asymmetric ? 1 : clqi_format_row_step(&source->format);
    const uint64_t offset = scales->count == 1 ? 0 : first_row / block_rows * (scales->bytes / scales->shape[0]);
    CLQI_TRY(read_part(reader, source->scales, offset, clq_tensor_bytes(&tile->scales), &reader->scales, error));
    tile->scales.data = reader->scales.data;
    if (!source->zero_points.stored)
        return CLQ_OK;
    const uint64_t rows = tile->shape[0], groups = source->zero_points.stored->shape[1];
    CLQI_TRY(read_part(reader, source->zero_points, first_row / 8 * groups * 4, clqi_divide_up(rows, 8) * groups * 4,
                       &reader->staging, error));
    CLQI_TRY(clqi_scratch_reserve(&reader->zero_points, rows * groups * 4, error));
    tile->zero_points.data = reader->zero_points.data;
    clqi_unpack_zero_points(reader->staging.data, rows, groups, tile->zero_points.data);
    return CLQ_OK;
}

static clq_status read_quantized(clqi_model_reader *reader, const clqi_model_source *source, uint64_t first_row,
                                 const clq_tensor *values, clq_error *error)
{
    clq_quantized tile;
    CLQI_TRY(clq_quantized_describe(values, &source->format, &tile, error));
    CLQI_TRY(read_codes(reader, source, first_row, &tile, error));
    CLQI_TRY(read_scales(reader, source, first_row, &tile, error));
    float global_scale = 0;
    const clqi_stored_tensor *global = source->global_scale.stored;
    if (global) {
        CLQI_TRY(read_part(reader, source->global_scale, 0, global->bytes, &reader->staging, error));
        global_scale = clqi_load_float(reader->staging.data, clqi_stored_dtype_native(global->dtype), 0);
        if (!isfinite(global_scale) || global_scale <= 0)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "its global scale is %g", global_scale);
        tile.global_scale.data = &global_scale;
    }
    return clq_dequantize(reader->context, &tile, values, error);
}

clq_status clqi_model_read_rows(clqi_model_reader *reader, size_t index, uint64_t first_row, uint64_t rows,
                                clq_dtype dtype, void *target, clq_error *error)
{
    const clqi_model_source *source = &reader->model->sources[index];
    const uint64_t columns = clqi_model_columns(reader->model, index), row_bytes = columns * clq_dtype_size(dtype);
    const clq_tensor tile = {.dtype = dtype, .rank = 2, .shape = {rows, columns}, .data = target};
    if (rows == 0)
        return CLQ_OK;
    if (source->format.scheme)
        return read_quantized(reader, source, first_row, &tile, error);
    if (source->column_stride)
        return read_transposed(reader, index, first_row, &tile, error);
    return clqi_model_read_bytes(reader, index, first_row * row_bytes, target, rows * row_bytes, error);
}

void clqi_model_reader_close(clqi_model_reader *reader)
{
    clqi_file_close(&reader->file);
    free(reader->codes.data);
    free(reader->scales.data);
    free(reader->zero_points.data);
    free(reader->staging.data);
    *reader = (clqi_model_reader){0};
}
