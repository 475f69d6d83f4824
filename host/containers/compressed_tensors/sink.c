/* Writing tiles to their places, and then the files around the shards. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/transpose.h"
#include "containers/compressed_tensors/encodings/encoding.h"
#include "containers/compressed_tensors/layout.h"
#include "containers/compressed_tensors/loaders.h"
#include "containers/compressed_tensors/packing.h"
#include "io/json.h"
#include "reference/floats.h"
#include "reference/schemes.h"

static const clqi_checkpoint_sink *sink_of(const clqi_tile_writer *writer)
{
    return (const clqi_checkpoint_sink *)writer->sink;
}

/* Does nothing if the tensor has no such part. */
static clq_status write_part(clqi_tile_writer *writer, size_t tensor, clqi_weight_part part, uint64_t offset,
                             const void *source, uint64_t bytes, clq_error *error)
{
    const clqi_stored_tensor *stored = clqi_stored_part_of(sink_of(writer), tensor, part);
    const size_t file = writer->sink->placements[tensor].file;
    return stored ? clqi_sink_write(writer, file, stored->offset + offset, source, bytes, error) : CLQ_OK;
}

static uint64_t stored_row_bytes(const clqi_tile_writer *writer, size_t tensor, clqi_weight_part part)
{
    const clqi_stored_tensor *stored = clqi_stored_part_of(sink_of(writer), tensor, part);
    return stored->bytes / stored->shape[0];
}

/* Each stored row ends with a whole word. */
static clq_status write_codes(clqi_tile_writer *writer, size_t tensor, uint64_t row, uint64_t offset_in_row,
                              const clq_tensor *codes, clq_error *error)
{
    const uint64_t rows = codes->shape[0], row_bytes = clq_tensor_bytes(codes) / rows;
    const uint64_t stride = stored_row_bytes(writer, tensor, CLQI_WEIGHT_VALUES), offset = row * stride + offset_in_row;
    if (rows == 1 || row_bytes == stride)
        return write_part(writer, tensor, CLQI_WEIGHT_VALUES, offset, codes->data, rows * row_bytes, error);
    CLQI_TRY(clqi_scratch_reserve(&writer->staging, rows * stride, error));
    char *padded = memset(writer->staging.data, 0, rows * stride);
    for (uint64_t i = 0; i < rows; i++)
        memcpy(padded + i * stride, (const char *)codes->data + i * row_bytes, row_bytes);
    return write_part(writer, tensor, CLQI_WEIGHT_VALUES, offset, padded, rows * stride, error);
}

static clq_status write_zero_points(clqi_tile_writer *writer, size_t tensor, uint64_t row, const clq_tensor *points,
                                    clq_error *error)
{
    const uint64_t stride = stored_row_bytes(writer, tensor, CLQI_WEIGHT_ZERO_POINTS);
    CLQI_TRY(clqi_scratch_reserve(&writer->staging, clq_tensor_bytes(points), error));
    const uint32_t bits = writer->sink->plan->choices[tensor].format->scheme->bits;
    clqi_pack_zero_points(points->data, points->shape[0], points->shape[1], bits, writer->staging.data);
    return write_part(writer, tensor, CLQI_WEIGHT_ZERO_POINTS, row * bits / 32 * stride, writer->staging.data,
                      clqi_divide_up(points->shape[0] * bits, 32) * stride, error);
}

static clq_status write_quantized(clqi_tile_writer *writer, clqi_tile tile, const clq_quantized *quantized,
                                  clq_error *error)
{
    const clqi_format *format = writer->sink->plan->choices[tile.tensor].format;
    const uint64_t *shape = writer->sink->plan->model->table.tensors[tile.tensor].shape;
    const uint64_t row = tile.first / shape[1], column = tile.first % shape[1], group = clqi_format_group(format);
    const clq_tensor *scales = &quantized->scales;
    const uint64_t scales_offset =
        row / format->scheme->block_rows * stored_row_bytes(writer, tile.tensor, CLQI_WEIGHT_SCALES) +
        (group ? column / group * clq_dtype_size(scales->dtype) : 0);
    CLQI_TRY(write_codes(writer, tile.tensor, row, column * format->scheme->bits / 8, &quantized->codes, error));
    CLQI_TRY(write_part(writer, tile.tensor, CLQI_WEIGHT_SCALES, scales_offset, scales->data, clq_tensor_bytes(scales),
                        error));
    if (quantized->zero_points.dtype)
        CLQI_TRY(write_zero_points(writer, tile.tensor, row, &quantized->zero_points, error));
    if (tile.first > 0)
        return CLQ_OK;
    CLQI_TRY(write_part(writer, tile.tensor, CLQI_WEIGHT_GLOBAL_SCALE, 0, quantized->global_scale.data, sizeof(float),
                        error));
    return write_part(writer, tile.tensor, CLQI_WEIGHT_SHAPE, 0, shape, 2 * sizeof *shape, error);
}

/* Such a weight would be stored well enough, and then be infinite in the loaded model. */
static clq_status check_fits_f16(const clq_tensor *values, uint64_t count, clq_error *error)
{
    const uint32_t *wide = values->data;
    const uint16_t *narrow = values->data;
    uint32_t largest = 0;
    for (uint64_t i = 0; i < count && values->dtype == CLQ_F32; i++)
        largest = (wide[i] & ~CLQI_F32_SIGN) > largest ? wide[i] & ~CLQI_F32_SIGN : largest;
    for (uint64_t i = 0; i < count && values->dtype == CLQ_BF16; i++)
        largest = (narrow[i] & 0x7FFFU) << 16 > largest ? (narrow[i] & 0x7FFFU) << 16 : largest;
    if (isinf(clqi_round_to_dtype(clqi_f32_from_bits(largest), CLQ_F16)))
        return CLQI_FAIL(error, CLQ_NOT_FINITE, "its magnitude %g is too large for f16", clqi_f32_from_bits(largest));
    return CLQ_OK;
}

static clq_status write_tile(clqi_tile_writer *writer, clqi_tile tile, const clq_tensor *values,
                             const clq_quantized *quantized, clq_error *error)
{
    if (quantized && sink_of(writer)->narrows_to_f16)
        CLQI_TRY(check_fits_f16(values, tile.count, error));
    if (quantized)
        return write_quantized(writer, tile, quantized, error);
    const clqi_shard_entry *entry = &sink_of(writer)->entries[tile.tensor];
    const uint64_t element = clq_dtype_size(values->dtype);
    if (!entry->column_stride)
        return write_part(writer, tile.tensor, CLQI_WEIGHT_VALUES, entry->offset + tile.first * element, values->data,
                          tile.count * element, error);
    const uint64_t columns = values->shape[1], run = values->shape[0] * element;
    CLQI_TRY(clqi_scratch_reserve(&writer->staging, tile.count * element, error));
    clqi_transpose(values->data, values->shape[0], columns, element, writer->staging.data);
    for (uint64_t column = 0; column < columns; column++)
        CLQI_TRY(write_part(writer, tile.tensor, CLQI_WEIGHT_VALUES,
                            entry->offset + tile.first / columns * element + column * entry->column_stride,
                            (const char *)writer->staging.data + column * run, run, error));
    return CLQ_OK;
}

static clq_status read_back(const clqi_sink *base, clqi_reader *reader, size_t tensor, const clq_tensor *values,
                            clq_error *error)
{
    const clqi_checkpoint_sink *sink = (const clqi_checkpoint_sink *)base;
    const clqi_format *format = base->plan->choices[tensor].format;
    const uint64_t group = clqi_format_group(format);
    const clqi_encoding encoding = {
        .layout = clqi_storage_of(format)->codes == CLQI_STORED_I32 ? CLQI_ENCODING_PACKED : CLQI_ENCODING_NATIVE,
        .codes.stored = clqi_stored_part_of(sink, tensor, CLQI_WEIGHT_VALUES),
        .scales.stored = clqi_stored_part_of(sink, tensor, CLQI_WEIGHT_SCALES),
        .zero_points.stored = clqi_stored_part_of(sink, tensor, CLQI_WEIGHT_ZERO_POINTS),
        .global_scale.stored = clqi_stored_part_of(sink, tensor, CLQI_WEIGHT_GLOBAL_SCALE),
        .format = format->options,
        .shape = {values->shape[0], values->shape[1]},
        .block = {1, group ? group : values->shape[1]},
        .bits = format->scheme->bits,
    };
    return clqi_decode_rows(reader, &encoding, 0, values, error);
}

static clq_status write_cache_scale(clqi_tile_writer *writer, size_t tensor, clq_error *error)
{
    const float amax = writer->sink->plan->choices[tensor].cache_amax;
    const float scale = amax == 0 ? 1 : fmaxf(amax / clqi_e4m3.max, FLT_MIN);
    return write_part(writer, tensor, CLQI_WEIGHT_CACHE_SCALE, 0, &scale, sizeof scale, error);
}

/* A fused set has one input, so it shares the scale. */
static clq_status write_input_scale(clqi_tile_writer *writer, size_t tensor, clq_error *error)
{
    const clqi_plan *plan = writer->sink->plan;
    float amax = 0;
    for (size_t i = plan->model->infos[tensor].first_fused; i != CLQI_NO_TENSOR; i = plan->model->infos[i].next_fused)
        amax = fmaxf(amax, plan->choices[i].input_amax);
    const float scale = clqi_format_input_scale(plan->choices[tensor].format, amax);
    return write_part(writer, tensor, CLQI_WEIGHT_INPUT_SCALE, 0, &scale, sizeof scale, error);
}

static clq_status write_json(const clqi_sink *sink, const char *name, const json_t *value, clq_error *error)
{
    char *text = NULL, *path = clqi_name_in_output(sink->plan, name);
    size_t bytes = 0;
    clq_status status = path ? clqi_json_format(value, 2, &text, &bytes, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = clqi_output_add_bytes(sink->output, path, text, bytes, error);
    free(text);
    free(path);
    return status;
}

static bool fill_index(const clqi_checkpoint_sink *sink, json_t *metadata, json_t *weight_map)
{
    const clqi_model_folder *folder = &sink->base.plan->model->folder;
    json_t *old_metadata = json_object_get(folder->index, "metadata");
    bool failed = json_is_object(old_metadata) && json_object_update(metadata, old_metadata);
    uint64_t total = 0;
    for (size_t i = 0; i < folder->shard_count; i++) {
        json_t *name = json_string_nocheck(folder->shards[i].name);
        for (size_t j = 0; j < sink->tables[i].count; j++) {
            failed |= json_object_set_nocheck(weight_map, sink->tables[i].tensors[j].name, name) != 0;
            total += sink->tables[i].tensors[j].bytes;
        }
        json_decref(name);
    }
    return !failed && json_object_set_new(metadata, "total_size", json_integer((json_int_t)total)) == 0;
}

/* NULL without memory. */
static json_t *make_index(const clqi_checkpoint_sink *sink)
{
    json_t *index = json_pack("{s:{}, s:{}}", "metadata", "weight_map");
    if (index && fill_index(sink, json_object_get(index, "metadata"), json_object_get(index, "weight_map")))
        return index;
    json_decref(index);
    return NULL;
}

static bool has_index(const clqi_model_folder *folder)
{
    return folder->index || folder->shard_count > 1;
}

static clq_status write_index(const clqi_checkpoint_sink *sink, const char *name, clq_error *error)
{
    json_t *index = make_index(sink);
    const clq_status status = index ? write_json(&sink->base, name, index, error) : CLQI_OUT_OF_MEMORY(error);
    json_decref(index);
    return status;
}

static clq_status add_json_bytes(const json_t *value, uint64_t *total, clq_error *error)
{
    char *text = NULL;
    size_t bytes = 0;
    CLQI_TRY(clqi_json_format(value, 2, &text, &bytes, error));
    free(text);
    *total += bytes;
    return CLQ_OK;
}

static clq_status add_other_bytes(const clqi_sink *base, uint64_t *total, clq_error *error)
{
    const clqi_checkpoint_sink *sink = (const clqi_checkpoint_sink *)base;
    *total += sink->side_files->bytes;
    if (sink->config)
        CLQI_TRY(add_json_bytes(sink->config, total, error));
    if (!has_index(&base->plan->model->folder))
        return CLQ_OK;
    json_t *index = make_index(sink);
    const clq_status status = index ? add_json_bytes(index, total, error) : CLQI_OUT_OF_MEMORY(error);
    json_decref(index);
    return status;
}

/* The config comes last, so that nothing loads before it is complete. */
static clq_status finish(clqi_tile_writer *writer, clq_error *error)
{
    const clqi_checkpoint_sink *sink = sink_of(writer);
    const clqi_plan *plan = sink->base.plan;
    const clqi_model_folder *folder = &plan->model->folder;
    for (size_t i = 0; i < plan->model->table.count; i++) {
        if (sink->entries[i].parts[CLQI_WEIGHT_INPUT_SCALE])
            CLQI_TRY(write_input_scale(writer, i, error));
        CLQI_TRY(write_cache_scale(writer, i, error));
    }
    if (has_index(folder))
        CLQI_TRY(write_index(sink, folder->index_name ? folder->index_name : "model.safetensors.index.json", error));
    CLQI_TRY(clqi_side_files_copy(folder, sink->side_files, sink->base.output, plan->label, error));
    return sink->config ? write_json(&sink->base, "config.json", sink->config, error) : CLQ_OK;
}

static void release(clqi_sink *base)
{
    clqi_checkpoint_sink *sink = (clqi_checkpoint_sink *)base;
    for (size_t i = 0; sink->tables && i < base->file_count; i++)
        clqi_tensor_table_free(&sink->tables[i]);
    free(sink->tables);
    free(sink->entries);
    json_decref(sink->config);
}

const clqi_container clqi_compressed_tensors = {
    .why_kept = clqi_why_loaders_need_floats,
    .misfit = clqi_why_loaders_misread,
    .write = write_tile,
    .read_back = read_back,
    .finish = finish,
    .add_other_bytes = add_other_bytes,
    .release = release,
};
