/* A GGUF model as a source. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/tensor.h"
#include "base/transpose.h"
#include "containers/gguf/source.h"
#include "model/names.h"
#include "reference/floats.h"

/* Reads the stored bytes of `count` values in Hugging Face's order of rows. */
static clq_status read_stored(const clqi_gguf_source *source, clqi_reader *reader, clqi_tile tile, void *target,
                              clq_error *error)
{
    const clqi_gguf_place *place = &source->places[tile.tensor];
    const clqi_gguf_tensor *stored = &source->gguf.tensors[place->stored];
    const clq_gguf_type *type = stored->type;
    const uint64_t bytes = tile.count / type->block_values * type->block_bytes;
    const uint64_t offset =
        stored->offset + place->first_row * stored->row_bytes + tile.first / type->block_values * type->block_bytes;
    if (!place->head_rows)
        return clqi_reader_read(reader, &source->gguf.parts[stored->part], offset, target, bytes, error);
    CLQI_TRY(clqi_scratch_reserve(&reader->staging, bytes, error));
    CLQI_TRY(clqi_reader_read(reader, &source->gguf.parts[stored->part], offset, reader->staging.data, bytes, error));
    clqi_gguf_reorder_heads(reader->staging.data, bytes, stored->rank == 1 ? type->block_bytes : stored->row_bytes,
                            place->head_rows, false, target);
    return CLQ_OK;
}

static clq_status read_values(const clqi_gguf_source *source, clqi_reader *reader, clqi_tile tile,
                              const clq_tensor *values, clq_error *error)
{
    const clq_quantize_options *format = &source->base.model.infos[tile.tensor].format;
    if (!format->scheme)
        return read_stored(source, reader, tile, values->data, error);
    clq_quantized blocks;
    CLQI_TRY(clq_quantized_describe(values, format, &blocks, error));
    CLQI_TRY(clqi_scratch_reserve(&reader->codes, clq_tensor_bytes(&blocks.codes), error));
    blocks.codes.data = reader->codes.data;
    CLQI_TRY(read_stored(source, reader, tile, blocks.codes.data, error));
    return clq_dequantize(reader->context, &blocks, values, error);
}

static clq_status read_tile(const clqi_source *base, clqi_reader *reader, clqi_tile tile, const clq_tensor *values,
                            clq_error *error)
{
    const clqi_gguf_source *source = (const clqi_gguf_source *)base;
    const clqi_gguf_place *place = &source->places[tile.tensor];
    const clqi_gguf_tensor *stored = &source->gguf.tensors[place->stored];
    if (values->dtype == CLQ_U8)
        return clqi_reader_read(reader, &source->gguf.parts[stored->part],
                                stored->offset + place->first_row * stored->row_bytes + tile.first, values->data,
                                tile.count, error);
    if (place->is_transposed) {
        CLQI_TRY(clqi_scratch_reserve(&reader->scales, clq_tensor_bytes(values), error));
        const clq_tensor whole = {values->dtype, 2, {stored->rows, stored->columns}, .data = reader->scales.data};
        CLQI_TRY(read_values(source, reader, tile, &whole, error));
        clqi_transpose(whole.data, stored->rows, stored->columns, clq_dtype_size(whole.dtype), values->data);
    } else {
        CLQI_TRY(read_values(source, reader, tile, values, error));
    }
    for (uint64_t i = 0; (place->has_one_added || place->factor != 1) && i < tile.count; i++) {
        const float value = clqi_load_float(values->data, values->dtype, i);
        clqi_store_float(values->data, values->dtype, i, place->has_one_added ? value - 1 : value * place->factor);
    }
    return CLQ_OK;
}

/* A stack becomes a tensor for each matrix, so that each can have its own importances. Convolutions stay whole. */
static bool is_stack(const clqi_gguf_tensor *stored)
{
    return stored->rank == 3 && stored->rows && clqi_module_length(stored->name) &&
           (strstr(stored->name, "_exps.") || (stored->shape[1] > 1 && stored->columns % 32 == 0));
}

static uint64_t matrices_in(const clqi_gguf_tensor *stored)
{
    return is_stack(stored) ? stored->shape[0] : 1;
}

static clq_status add_tensor(clqi_gguf_source *source, const char *name, clqi_gguf_place place, bool copies_blocks,
                             clq_error *error)
{
    const clqi_gguf_tensor *stored = &source->gguf.tensors[place.stored];
    const clq_gguf_type *type = stored->type;
    const uint64_t rows = stored->rows / matrices_in(stored);
    clqi_stored_tensor tensor = {.name = name, .dtype = CLQI_STORED_U8, .rank = is_stack(stored) ? 2 : stored->rank};
    for (uint32_t axis = 0; axis < tensor.rank; axis++)
        tensor.shape[place.is_transposed ? 1 - axis : axis] = stored->shape[stored->rank - tensor.rank + axis];
    if (type->block_values == 1)
        clqi_stored_dtype_find(type->name, &tensor.dtype);
    else if (!copies_blocks)
        tensor.dtype = clqi_stored_dtype_of(source->base.model.dtype);
    const bool is_changed = place.head_rows || place.has_one_added || place.is_transposed || place.factor != 1;
    const clqi_tensor_info info = {
        .path = source->gguf.parts[stored->part].path,
        .stored_name = stored->name,
        .shard = stored->part,
        .stored_bytes = rows * stored->row_bytes,
        .format = {.size = sizeof info.format, .scheme = type->scheme},
        .dtype = type->scheme ? CLQ_F32 : clqi_gguf_type_dtype(type),
        .is_verbatim = !is_changed && (type->block_values == 1 || copies_blocks),
        .row_step = place.is_transposed ? stored->columns : place.head_rows,
    };
    CLQI_TRY(clqi_gguf_source_add(source, &tensor, &info, &place, error));
    if (copies_blocks)
        source->base.model.table.tensors[source->base.model.table.count - 1].bytes = info.stored_bytes;
    return CLQ_OK;
}

/* The tensor X.scale, of one value or of one for each expert, multiplies X.weight. */
static clq_status read_factor(const clqi_gguf *gguf, const clqi_gguf_tensor *weight, uint64_t expert,
                              clqi_reader *reader, float *factor, clq_error *error)
{
    clqi_text name = {0};
    clqi_text_append(&name, "%.*s.scale", (int)clqi_module_length(weight->name), weight->name);
    const clqi_gguf_tensor *scale = clqi_gguf_find(gguf, name.chars);
    if (!scale)
        return CLQ_OK;
    const uint64_t count = scale->rows * scale->columns;
    const clqi_shard *part = &gguf->parts[scale->part];
    if (clqi_gguf_type_dtype(scale->type) != CLQ_F32 || (count != 1 && count != matrices_in(weight)))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: tensor '%s' is not an F32 for each matrix", part->path, name.chars);
    CLQI_TRY(
        clqi_reader_read(reader, part, scale->offset + expert % count * sizeof *factor, factor, sizeof *factor, error));
    if (!isfinite(*factor))
        return CLQI_FAIL(error, CLQ_NOT_FINITE, "%s: tensor '%s' holds %g", part->path, name.chars, *factor);
    return CLQ_OK;
}

static clq_status add_under_hub_names(clqi_gguf_source *source, const clqi_gguf_family *family, clqi_gguf_slot slot,
                                      size_t index, clqi_reader *reader, clq_error *error)
{
    const clqi_gguf_tensor *stored = &source->gguf.tensors[index];
    const uint64_t head = clqi_gguf_head_rows(&source->gguf.keys), matrices = matrices_in(stored);
    clqi_gguf_place place = clqi_gguf_place_of(family, &slot, head);
    const bool is_vector = slot.is_bias || !slot.module->columns;
    const uint32_t rank = is_vector ? 1 : clqi_gguf_is_stacked(slot.module) ? 3 : 2;
    const bool is_rotated = clqi_gguf_place_of(family, &slot, 1).head_rows != 0;
    if (stored->rank != rank || !stored->rows || !stored->columns || (is_vector && stored->type->scheme) ||
        (!stored->type->scheme && !clqi_gguf_type_dtype(stored->type)) ||
        (is_rotated && (!head || head % 2 || stored->shape[0] % head)))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: the type or shape of tensor '%s' does not suit a %s model",
                         source->gguf.parts[stored->part].path, stored->name, family->architecture);
    place.stored = index;
    for (; slot.expert < matrices; slot.expert++) {
        place.first_row = slot.expert * (stored->rows / matrices);
        if (!is_vector)
            CLQI_TRY(read_factor(&source->gguf, stored, slot.expert, reader, &place.factor, error));
        CLQI_TRY(add_tensor(source, clqi_gguf_hub_name(family, &slot).chars, place, false, error));
    }
    return CLQ_OK;
}

static clq_status add_under_own_name(clqi_gguf_source *source, size_t index, bool as_stored, clqi_reader *reader,
                                     clq_error *error)
{
    const clqi_gguf_tensor *stored = &source->gguf.tensors[index];
    const uint64_t matrices = matrices_in(stored);
    for (uint64_t expert = 0; expert < matrices; expert++) {
        clqi_gguf_place place = {.stored = index, .first_row = expert * (stored->rows / matrices), .factor = 1};
        clqi_text name = {0};
        if (is_stack(stored))
            clqi_text_append(&name, "%.*s.%" PRIu64 ".weight", (int)clqi_module_length(stored->name), stored->name,
                             expert);
        if (!as_stored && stored->type->scheme)
            CLQI_TRY(read_factor(&source->gguf, stored, expert, reader, &place.factor, error));
        CLQI_TRY(add_tensor(source, name.length ? name.chars : stored->name, place, as_stored, error));
    }
    return CLQ_OK;
}

/* Whether the tensor's values are in another tensor's, or in the config. */
static bool is_absorbed(const clqi_gguf_source *source, const clqi_gguf_family *family, const char *name)
{
    if (strcmp(name, "rope_freqs.weight") == 0)
        return source->base.model.folder.config != NULL;
    if (!clqi_name_ends_with(name, ".scale"))
        return false;
    clqi_text weight_name = {0};
    clqi_text_append(&weight_name, "%.*s.weight", (int)(strlen(name) - strlen(".scale")), name);
    const clqi_gguf_tensor *weight = clqi_gguf_find(&source->gguf, weight_name.chars);
    clqi_gguf_slot slot;
    return weight && (weight->type->scheme ||
                      (family && clqi_gguf_slot_of_name(family, weight->name, &slot) && slot.module->columns));
}

static clq_status add_decoded(clqi_gguf_source *source, const clqi_gguf_family *family, size_t index,
                              clqi_reader *reader, clq_error *error)
{
    const clqi_gguf_tensor *stored = &source->gguf.tensors[index];
    clqi_gguf_slot slot;
    if (stored->type->block_values > 1 && !stored->type->scheme)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: tensor '%s' is %s, which clquant can copy but not decode. To decode it, run "
                         "llama-quantize --allow-requantize IN OUT F16",
                         source->gguf.parts[stored->part].path, stored->name, stored->type->name);
    if (is_absorbed(source, family, stored->name))
        return CLQ_OK;
    if (family && clqi_gguf_slot_of_name(family, stored->name, &slot))
        return add_under_hub_names(source, family, slot, index, reader, error);
    return add_under_own_name(source, index, false, reader, error);
}

/* A file does not say what its quantized tensors once were, and only f32 holds their values. */
static clq_dtype commonest_dtype(const clqi_gguf *gguf)
{
    uint64_t values[CLQ_BF16 + 1] = {0};
    for (size_t i = 0; i < gguf->count; i++) {
        const clq_dtype dtype = clqi_gguf_type_dtype(gguf->tensors[i].type);
        values[dtype ? dtype : CLQ_F32] += gguf->tensors[i].rows * gguf->tensors[i].columns;
    }
    const clq_dtype narrow = values[CLQ_F16] > values[CLQ_BF16] ? CLQ_F16 : CLQ_BF16;
    return values[CLQ_F32] >= values[narrow] ? CLQ_F32 : narrow;
}

static clq_status name_shards(clqi_gguf_source *source, clq_error *error)
{
    const size_t count = source->gguf.part_count;
    source->shard_names = calloc(count, sizeof *source->shard_names);
    if (!source->shard_names)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        (void)snprintf(source->shard_names[i], sizeof *source->shard_names, "model-%05u-of-%05u.safetensors",
                       (unsigned)i + 1, (unsigned)count);
        source->gguf.parts[i].name = count > 1 ? source->shard_names[i] : "model.safetensors";
    }
    return CLQ_OK;
}

static clq_status open_model(const char *path, bool as_stored, clqi_source **base, clq_error *error)
{
    CLQI_TRY(clqi_gguf_source_create(base, error));
    clqi_gguf_source *source = (clqi_gguf_source *)*base;
    const clqi_gguf *gguf = &source->gguf;
    CLQI_TRY(clqi_gguf_open(path, &source->gguf, error));
    CLQI_TRY(name_shards(source, error));
    clqi_model *model = &source->base.model;
    source->base.read = read_tile;
    model->folder = (clqi_model_folder){.shards = gguf->parts, .shard_count = gguf->part_count};
    model->path = gguf->parts[0].path;
    model->dtype = commonest_dtype(gguf);
    const clqi_gguf_family *family = clqi_gguf_family_of_architecture(
        clqi_gguf_get_string(&gguf->keys, "general.architecture"), clqi_gguf_count(&gguf->keys, "expert_count") > 0);
    model->type = family && !as_stored ? family->model_type : "";
    model->family = clqi_family_find(model->type);
    if (family && !as_stored)
        CLQI_TRY(clqi_gguf_make_config(family, gguf, &model->folder.config, error));
    clqi_reader reader = {0};
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < gguf->count && status == CLQ_OK; i++)
        status = as_stored ? add_under_own_name(source, i, true, &reader, error)
                           : add_decoded(source, family, i, &reader, error);
    clqi_reader_close(&reader);
    return status;
}

clq_status clqi_gguf_source_open(const char *path, clqi_source **source, clq_error *error)
{
    return open_model(path, false, source, error);
}

clq_status clqi_gguf_source_open_as_stored(const char *path, clqi_source **source, clq_error *error)
{
    return open_model(path, true, source, error);
}
