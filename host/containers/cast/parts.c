#include "containers/cast/parts.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/tensor.h"
#include "io/path.h"
#include "reference/floats.h"
#include "reference/minifloat.h"

const char *clqi_part_name(clqi_part part)
{
    return (const char *[]){"codes", "scales", "zero_points", "global_scale", "multipliers", "input"}[part];
}

const clq_tensor *clqi_part_of(const clq_quantized *quantized, clqi_part part)
{
    const clq_tensor *parts[] = {&quantized->codes, &quantized->scales, &quantized->zero_points,
                                 &quantized->global_scale};
    return parts[part]->dtype == CLQ_DTYPE_DEFAULT ? NULL : parts[part];
}

uint64_t clqi_part_bytes(const clq_quantized *quantized, clqi_part part)
{
    if (part == CLQI_PART_MULTIPLIERS)
        return clqi_tensor_count(&quantized->scales) * sizeof(float);
    return clqi_part_of(quantized, part) ? clq_tensor_bytes(clqi_part_of(quantized, part)) : 0;
}

static uint64_t described_bytes(const clq_tensor *values, const clq_quantize_options *format, clqi_part part)
{
    clq_quantized quantized;
    return clq_quantized_describe(values, format, &quantized, NULL) == CLQ_OK ? clqi_part_bytes(&quantized, part) : 0;
}

clqi_strips clqi_locate_part(const clqi_stored_tensor *tensor, const clq_quantize_options *format, uint64_t first,
                             const clq_quantized *quantized, clqi_part part)
{
    clq_quantize_options options = *format;
    clq_tensor box = clqi_tile_view(tensor, &options);
    const uint64_t whole_bytes = described_bytes(&box, &options, part), span = clqi_scale_span(&box, &options);
    clqi_strips strips = {.bytes = clqi_part_bytes(quantized, part), .count = 1};
    if (strips.bytes == whole_bytes)
        return strips;
    /* Tiles within a row that has one scale all share it. */
    first -= part != CLQI_PART_CODES && span ? first % span : 0;
    /* What comes before the tile is a box along each axis. */
    uint64_t inner = tensor->count;
    for (uint32_t axis = 0; first; axis++) {
        inner /= box.shape[axis];
        box.shape[axis] = first / inner;
        strips.offset += box.shape[axis] ? described_bytes(&box, &options, part) : 0;
        box.shape[axis] = 1;
        first %= inner;
    }
    /* nz keeps its codes as strips of 32 columns, each through every row. */
    if (part == CLQI_PART_CODES && options.layout == CLQ_LAYOUT_NZ)
        strips.count = quantized->codes.shape[0];
    return (clqi_strips){strips.offset / strips.count, strips.bytes / strips.count, strips.count,
                         whole_bytes / strips.count};
}

clq_status clqi_read_strips(const clqi_file *file, uint64_t start, clqi_strips strips, void *target, clq_error *error)
{
    for (uint64_t i = 0; i < strips.count; i++)
        CLQI_TRY(clqi_file_read(file, start + strips.offset + i * strips.stride, (char *)target + i * strips.bytes,
                                strips.bytes, error));
    return CLQ_OK;
}

static float multiplier_at(const clq_quantized *tile, uint64_t index)
{
    if (tile->scales.dtype != CLQ_U8)
        return 1 / clqi_load_float(tile->scales.data, tile->scales.dtype, index);
    const uint8_t byte = ((const uint8_t *)tile->scales.data)[index];
    if (!tile->global_scale.data)
        return byte == CLQI_E8M0_NAN ? clqi_f32_from_bits(CLQI_F32_NAN) : ldexpf(1, 127 - byte);
    /* Only padding has a zero scale. */
    return byte ? 1 / (clqi_minifloat_decode(&clqi_e4m3, byte) / *(const float *)tile->global_scale.data) : 0;
}

void clqi_compute_multipliers(const clq_quantized *quantized, float *multipliers)
{
    const uint64_t count = clqi_tensor_count(&quantized->scales);
    for (uint64_t i = 0; i < count; i++)
        multipliers[i] = multiplier_at(quantized, i);
}

clqi_description clqi_description_of(const clq_quantized *quantized)
{
    clq_tensor original = {.dtype = CLQ_F32, .rank = quantized->rank};
    memcpy(original.shape, quantized->shape, sizeof original.shape);
    clqi_description description = {0};
    /* It has been described once, so this cannot fail. */
    clqi_describe(&original, &quantized->options, &description, NULL);
    return description;
}

clq_status clqi_raw_file_open(const char *folder, clqi_part part, uint64_t bytes, bool is_required, clqi_file *file,
                              clq_error *error)
{
    clqi_text name = {0};
    clqi_text_append(&name, "%s.bin", clqi_part_name(part));
    char *path = clqi_path_join(folder, name.chars);
    if (!path)
        return CLQI_OUT_OF_MEMORY(error);
    const clq_status status = is_required || clqi_path_is_file(path) ? clqi_file_open(path, file, error) : CLQ_OK;
    free(path);
    if (file->path && file->size != bytes)
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "%s: it has %" PRIu64 " bytes, and this shape, scheme and layout give %" PRIu64, file->path,
                         file->size, bytes);
    return status;
}
