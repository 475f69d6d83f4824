#include "containers/compressed_tensors/decode.h"

#include <math.h>
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/packing.h"
#include "reference/floats.h"

uint64_t clqi_format_row_step(const clq_quantize_options *format)
{
    if (strcmp(format->scheme, "fp8-block") == 0)
        return 128;
    return format->asymmetric ? 8 : 1;
}

static clq_status read_part(clqi_reader *reader, clqi_stored_part part, uint64_t offset, uint64_t bytes,
                            clqi_scratch *scratch, clq_error *error)
{
    CLQI_TRY(clqi_scratch_reserve(scratch, bytes, error));
    return clqi_reader_read(reader, part.shard, part.stored->offset + offset, scratch->data, bytes, error);
}

static clq_status read_transposed(clqi_reader *reader, const clqi_location *location, uint64_t first_row,
                                  const clq_tensor *tile, clq_error *error)
{
    const uint64_t element = clq_dtype_size(tile->dtype), run = tile->shape[0] * element;
    CLQI_TRY(clqi_scratch_reserve(&reader->staging, clq_tensor_bytes(tile), error));
    for (uint64_t column = 0; column < tile->shape[1]; column++)
        CLQI_TRY(clqi_reader_read(reader, location->values.shard,
                                  location->offset + column * location->column_stride + first_row * element,
                                  (char *)reader->staging.data + column * run, run, error));
    clqi_transpose(reader->staging.data, tile->shape[1], tile->shape[0], element, tile->data);
    return CLQ_OK;
}

static clq_status read_codes(clqi_reader *reader, const clqi_location *location, uint64_t first_row,
                             clq_quantized *tile, clq_error *error)
{
    const uint64_t rows = tile->shape[0], row_bytes = clq_tensor_bytes(&tile->codes) / rows;
    const uint64_t stored_row_bytes = location->values.stored->bytes / location->values.stored->shape[0];
    CLQI_TRY(read_part(reader, location->values, first_row * stored_row_bytes, rows * stored_row_bytes, &reader->codes,
                       error));
    char *codes = tile->codes.data = reader->codes.data;
    for (uint64_t row = 1; row < rows && row_bytes < stored_row_bytes; row++)
        memmove(codes + row * row_bytes, codes + row * stored_row_bytes, row_bytes);
    return CLQ_OK;
}

static clq_status read_scales(clqi_reader *reader, const clqi_location *location, uint64_t first_row,
                              clq_quantized *tile, clq_error *error)
{
    const clqi_stored_tensor *scales = location->scales.stored;
    const uint64_t block_rows = location->format.asymmetric ? 1 : clqi_format_row_step(&location->format);
    const uint64_t offset = scales->count == 1 ? 0 : first_row / block_rows * (scales->bytes / scales->shape[0]);
    CLQI_TRY(read_part(reader, location->scales, offset, clq_tensor_bytes(&tile->scales), &reader->scales, error));
    tile->scales.data = reader->scales.data;
    if (!location->zero_points.stored)
        return CLQ_OK;
    const uint64_t rows = tile->shape[0], groups = location->zero_points.stored->shape[1];
    CLQI_TRY(read_part(reader, location->zero_points, first_row / 8 * groups * 4, clqi_divide_up(rows, 8) * groups * 4,
                       &reader->staging, error));
    CLQI_TRY(clqi_scratch_reserve(&reader->zero_points, rows * groups * 4, error));
    tile->zero_points.data = reader->zero_points.data;
    clqi_unpack_zero_points(reader->staging.data, rows, groups, tile->zero_points.data);
    return CLQ_OK;
}

static clq_status read_quantized(clqi_reader *reader, const clqi_location *location, uint64_t first_row,
                                 const clq_tensor *values, clq_error *error)
{
    clq_quantized tile;
    CLQI_TRY(clq_quantized_describe(values, &location->format, &tile, error));
    CLQI_TRY(read_codes(reader, location, first_row, &tile, error));
    CLQI_TRY(read_scales(reader, location, first_row, &tile, error));
    float global_scale = 0;
    const clqi_stored_tensor *global = location->global_scale.stored;
    if (global) {
        CLQI_TRY(read_part(reader, location->global_scale, 0, global->bytes, &reader->staging, error));
        global_scale = clqi_load_float(reader->staging.data, clqi_stored_dtype_native(global->dtype), 0);
        if (!isfinite(global_scale) || global_scale <= 0)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "its global scale is %g", global_scale);
        tile.global_scale.data = &global_scale;
    }
    return clq_dequantize(reader->context, &tile, values, error);
}

clq_status clqi_read_location(clqi_reader *reader, const clqi_location *location, uint64_t first,
                              const clq_tensor *values, clq_error *error)
{
    if (location->format.scheme)
        return read_quantized(reader, location, first / values->shape[1], values, error);
    if (location->column_stride)
        return read_transposed(reader, location, first / values->shape[1], values, error);
    return clqi_reader_read(reader, location->values.shard, location->offset + first * clq_dtype_size(values->dtype),
                            values->data, clq_tensor_bytes(values), error);
}
