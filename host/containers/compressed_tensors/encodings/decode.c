/* Decoding. The host only rearranges codes and widens scales, and the device computes each value. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/transpose.h"
#include "containers/compressed_tensors/encodings/internal.h"
#include "containers/compressed_tensors/packing.h"
#include "reference/floats.h"
#include "reference/minifloat.h"

enum {
    MX_GROUP = 32,
    /* A tile of a transposed layout is a narrow band of the file, which takes a read for each stored row. */
    TRANSPOSED_ROW_STEP = 256,
};

static bool has_square_blocks(const clqi_encoding *encoding)
{
    return encoding->layout == CLQI_ENCODING_NATIVE && strcmp(encoding->format.scheme, "fp8-block") == 0;
}

uint64_t clqi_encoding_row_step(const clqi_encoding *encoding)
{
    if (encoding->layout == CLQI_ENCODING_GPTQ || encoding->layout == CLQI_ENCODING_AWQ || encoding->experts)
        return TRANSPOSED_ROW_STEP;
    if (encoding->zero_points.stored) /* whole words of them */
        return 32 % encoding->bits ? 32 : 32 / encoding->bits;
    return has_square_blocks(encoding) ? 128 : 1;
}

static clq_status read_global_scale(clqi_reader *reader, const clqi_encoding *encoding, float *scale, clq_error *error)
{
    const clqi_stored_part part = encoding->global_scale;
    CLQI_TRY(clqi_read_part_rows(reader, part, 1, 0, 1, &reader->staging, error));
    *scale = clqi_load_float(reader->staging.data, clqi_stored_dtype_native(part.stored->dtype), 0);
    /* ModelOpt's is zero for a weight of zeros. */
    if (!isfinite(*scale) || *scale < 0 || (*scale == 0 && encoding->layout == CLQI_ENCODING_NATIVE))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its global scale is %g", *scale);
    return CLQ_OK;
}

static clq_status dequantize(clqi_reader *reader, const clq_quantize_options *format, float global_scale,
                             const clq_tensor *values, clq_error *error)
{
    clq_quantized tile;
    CLQI_TRY(clq_quantized_describe(values, format, &tile, error));
    tile.codes.data = reader->codes.data;
    tile.scales.data = reader->scales.data;
    if (tile.global_scale.dtype)
        tile.global_scale.data = &global_scale;
    return clq_dequantize(reader->context, &tile, values, error);
}

/* Reads the rows of scales that cover these rows of values. */
static clq_status read_scale_rows(clqi_reader *reader, const clqi_encoding *encoding, uint64_t block_rows,
                                  uint64_t first_row, uint64_t rows, clqi_scratch *target, clq_error *error)
{
    const uint64_t first = first_row / block_rows, end = clqi_divide_up(first_row + rows, block_rows);
    return clqi_read_part_rows(reader, encoding->scales, clqi_divide_up(encoding->shape[0], block_rows), first,
                               end - first, target, error);
}

static clq_status decode_native(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row,
                                const clq_tensor *values, clq_error *error)
{
    const uint64_t rows = values->shape[0];
    const uint64_t block_rows =
        encoding->scales.stored->count == 1 ? encoding->shape[0] : clqi_encoding_row_step(encoding);
    float global_scale = 0;
    if (encoding->global_scale.stored)
        CLQI_TRY(read_global_scale(reader, encoding, &global_scale, error));
    CLQI_TRY(clqi_read_part_rows(reader, encoding->codes, encoding->shape[0], first_row, rows, &reader->codes, error));
    CLQI_TRY(read_scale_rows(reader, encoding, block_rows, first_row, rows, &reader->scales, error));
    return dequantize(reader, &encoding->format, global_scale, values, error);
}

/* Gives each row its own f32 scales. */
static clq_status widen_scales(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row, uint64_t rows,
                               clq_error *error)
{
    const clqi_stored_tensor *stored = encoding->scales.stored;
    const uint64_t block_rows = encoding->block[0], groups = stored->shape[1];
    float global_scale = 0, of_byte[256];
    if (encoding->global_scale.stored)
        CLQI_TRY(read_global_scale(reader, encoding, &global_scale, error));
    for (uint32_t byte = 0; byte < CLQI_COUNT(of_byte); byte++) {
        if (stored->dtype == CLQI_STORED_F8_E4M3)
            of_byte[byte] = clqi_minifloat_decode(&clqi_e4m3, byte) * global_scale;
        else
            of_byte[byte] = byte == 0xFF ? NAN : ldexpf(1, (int)byte - 127);
    }
    CLQI_TRY(read_scale_rows(reader, encoding, block_rows, first_row, rows, &reader->staging, error));
    CLQI_TRY(clqi_scratch_reserve(&reader->scales, rows * groups * sizeof(float), error));
    const uint8_t *bytes = reader->staging.data;
    const clq_dtype dtype = clqi_holds_floats(stored) ? clqi_stored_dtype_native(stored->dtype) : CLQ_DTYPE_DEFAULT;
    float *scales = reader->scales.data;
    for (uint64_t row = 0; row < rows; row++) {
        const uint64_t first = ((first_row + row) / block_rows - first_row / block_rows) * groups;
        for (uint64_t i = first; i < first + groups; i++)
            *scales++ = dtype ? clqi_load_float(bytes, dtype, i) : of_byte[bytes[i]];
    }
    return CLQ_OK;
}

/* E4M3 holds every E2M1 value. As FP8 with f32 scales, a value is rounded just as ModelOpt rounds it, whereas clquant's
 * NVFP4 divides by its global scale. */
static clq_status widen_fp4_codes(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row, uint64_t rows,
                                  clq_error *error)
{
    static const uint8_t as_e4m3[16] = {0x00, 0x30, 0x38, 0x3C, 0x40, 0x44, 0x48, 0x4C,
                                        0x80, 0xB0, 0xB8, 0xBC, 0xC0, 0xC4, 0xC8, 0xCC};
    uint16_t pairs[256];
    for (size_t byte = 0; byte < CLQI_COUNT(pairs); byte++)
        pairs[byte] = (uint16_t)(as_e4m3[byte & 15] | as_e4m3[byte >> 4] << 8);
    const uint64_t count = rows * encoding->shape[1];
    CLQI_TRY(
        clqi_read_part_rows(reader, encoding->codes, encoding->shape[0], first_row, rows, &reader->staging, error));
    CLQI_TRY(clqi_scratch_reserve(&reader->codes, count, error));
    const uint8_t *narrow = reader->staging.data;
    uint16_t *wide = reader->codes.data;
    for (uint64_t i = 0; i < count / 2; i++)
        wide[i] = pairs[narrow[i]];
    return CLQ_OK;
}

static clq_status decode_as_fp8(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row,
                                const clq_tensor *values, clq_error *error)
{
    const uint64_t rows = values->shape[0];
    CLQI_TRY(widen_scales(reader, encoding, first_row, rows, error));
    if (encoding->layout == CLQI_ENCODING_MODELOPT)
        CLQI_TRY(widen_fp4_codes(reader, encoding, first_row, rows, error));
    else
        CLQI_TRY(
            clqi_read_part_rows(reader, encoding->codes, encoding->shape[0], first_row, rows, &reader->codes, error));
    return dequantize(reader, CLQ_QUANTIZE_OPTIONS(.scheme = "fp8", .group_size = encoding->block[1]), 0, values,
                      error);
}

static clq_status decode_stack(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row,
                               const clq_tensor *values, clq_error *error)
{
    const uint64_t outputs = encoding->shape[0] / encoding->experts, inputs = encoding->shape[1];
    const uint64_t element = clq_dtype_size(values->dtype);
    for (uint64_t done = 0, count = 0; done < values->shape[0]; done += count) {
        const uint64_t top = (first_row + done) / inputs * outputs, first = (first_row + done) % inputs;
        count = clqi_min(values->shape[0] - done, inputs - first);
        const clqi_window codes = {inputs / 2, top, outputs, first / 2, count / 2};
        const clqi_window scales = {inputs / MX_GROUP, top, outputs, first / MX_GROUP, count / MX_GROUP};
        CLQI_TRY(clqi_read_window(reader, encoding->codes, codes, &reader->codes, error));
        CLQI_TRY(clqi_read_window(reader, encoding->scales, scales, &reader->scales, error));
        CLQI_TRY(clqi_scratch_reserve(&reader->staging, outputs * count * element, error));
        const clq_tensor band = {
            .dtype = values->dtype, .rank = 2, .shape = {outputs, count}, .data = reader->staging.data};
        CLQI_TRY(dequantize(reader, &encoding->format, 0, &band, error));
        clqi_transpose(band.data, outputs, count, element, (char *)values->data + done * outputs * element);
    }
    return CLQ_OK;
}

clq_status clqi_decode_rows(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row,
                            const clq_tensor *values, clq_error *error)
{
    if (encoding->experts)
        return decode_stack(reader, encoding, first_row, values, error);
    if (encoding->layout == CLQI_ENCODING_NATIVE)
        return decode_native(reader, encoding, first_row, values, error);
    if (encoding->layout == CLQI_ENCODING_FP8_BLOCKS || encoding->layout == CLQI_ENCODING_MODELOPT)
        return decode_as_fp8(reader, encoding, first_row, values, error);
    return clqi_decode_integers(reader, encoding, first_row, values, error);
}
