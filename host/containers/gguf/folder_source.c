/* A Hugging Face folder as the GGUF model that it is to become. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/tensor.h"
#include "base/transpose.h"
#include "containers/gguf/source.h"
#include "containers/gguf/tokenizer.h"
#include "model/names.h"

typedef struct conversion {
    clqi_gguf_source *source;
    const clqi_model *original;
    const clqi_gguf_family *family;
    const clqi_notifier *notifier;
    clqi_gguf_shape shape;
    json_t *unplaced; /* the index of each tensor that the family knows, by its usual name, until it is placed */
} conversion;

static clq_status read_tile(const clqi_source *base, clqi_reader *reader, clqi_tile tile, const clq_tensor *values,
                            clq_error *error)
{
    const clqi_gguf_source *source = (const clqi_gguf_source *)base;
    const clqi_gguf_place *place = &source->places[tile.tensor];
    const clqi_source *folder = source->folder;
    if (!place->is_transposed)
        return folder->read(folder, reader, (clqi_tile){place->origin, tile.first, tile.count}, values, error);
    const uint64_t *shape = base->model.table.tensors[tile.tensor].shape;
    const uint64_t first_row = tile.first / shape[1], rows = tile.count / shape[1];
    const uint64_t element = clq_dtype_size(values->dtype);
    CLQI_TRY(clqi_scratch_reserve(&reader->codes, tile.count * element, error));
    for (uint64_t column = 0; column < shape[1]; column++) {
        const clq_tensor run = {
            values->dtype, 2, {1, rows}, .data = (char *)reader->codes.data + column * rows * element};
        CLQI_TRY(
            folder->read(folder, reader, (clqi_tile){place->origin, column * shape[0] + first_row, rows}, &run, error));
    }
    clqi_transpose(reader->codes.data, shape[1], rows, element, values->data);
    return CLQ_OK;
}

static clq_status has_no_place(const conversion *job, size_t tensor, clq_error *error)
{
    return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                     "%s: llama.cpp's %s model, as config.json describes it, has no place for the tensor '%s'",
                     job->original->infos[tensor].path, job->family->architecture,
                     job->original->table.tensors[tensor].name);
}

static clq_status find_known_tensors(const conversion *job, clq_error *error)
{
    const clqi_model *model = job->original;
    uint64_t tower_bytes = 0;
    for (size_t i = 0; i < model->table.count; i++) {
        const char *name = model->table.tensors[i].name;
        clqi_gguf_slot slot;
        if (clqi_name_ends_with(name, ".inv_freq") || clqi_name_ends_with(name, ".attn.bias") ||
            clqi_name_ends_with(name, ".attn.masked_bias"))
            continue;
        if (!clqi_gguf_slot_of_hub_name(job->family, name, &slot)) {
            if (!strstr(name, "vision_") && !strstr(name, "audio_") && !strstr(name, "projector."))
                return has_no_place(job, i, error);
            tower_bytes += model->infos[i].stored_bytes;
            continue;
        }
        const clqi_text usual = clqi_gguf_hub_name(job->family, &slot);
        if (json_object_get(job->unplaced, usual.chars))
            return has_no_place(job, i, error);
        if (json_object_set_new(job->unplaced, usual.chars, json_integer((json_int_t)i)))
            return CLQI_OUT_OF_MEMORY(error);
    }
    if (tower_bytes)
        clqi_warn(job->notifier,
                  "the file holds only the language model; the tower and its projector (%.1f MiB) are left out",
                  (double)tower_bytes / (1 << 20));
    return CLQ_OK;
}

static size_t find(const conversion *job, const clqi_gguf_slot *slot)
{
    const json_t *index = json_object_get(job->unplaced, clqi_gguf_hub_name(job->family, slot).chars);
    return index ? (size_t)json_integer_value(index) : CLQI_NO_TENSOR;
}

/* `expected` is the tensor as the new source gives it. */
static clq_status check_tensor(const conversion *job, const clqi_gguf_place *place, const clqi_stored_tensor *expected,
                               clq_error *error)
{
    const clqi_stored_tensor *tensor = &job->original->table.tensors[place->origin];
    const clqi_tensor_info *info = &job->original->infos[place->origin];
    const uint64_t shape[] = {expected->shape[place->is_transposed], expected->shape[!place->is_transposed]};
    if (!info->dtype || (place->is_transposed && !info->is_verbatim))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: tensor '%s' is not stored as f32, f16 or bf16", info->path,
                         tensor->name);
    if (tensor->rank == expected->rank && memcmp(tensor->shape, shape, tensor->rank * sizeof *shape) == 0)
        return CLQ_OK;
    clqi_text shapes = {0};
    clqi_text_append_list(&shapes, tensor->shape, tensor->rank);
    clqi_text_append(&shapes, ", but config.json makes it ");
    clqi_text_append_list(&shapes, shape, expected->rank);
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: tensor '%s' is %s", info->path, tensor->name, shapes.chars);
}

/* Adds the GGUF tensor of this slot, and the folder's tensors that make it up. */
static clq_status place_slot(const conversion *job, clqi_gguf_slot slot, clq_error *error)
{
    const uint64_t *axes = job->shape.axes;
    const bool is_vector = slot.is_bias || !slot.module->columns, is_stacked = clqi_gguf_is_stacked(slot.module);
    const uint64_t shape[] = {is_stacked ? axes[CLQI_AXIS_EXPERTS] : 1, axes[slot.module->rows],
                              axes[slot.module->columns]};
    clqi_gguf_place place = clqi_gguf_place_of(job->family, &slot, axes[CLQI_AXIS_HEAD]);
    place.stored = job->source->gguf.count;
    clq_dtype dtype = CLQ_F32;
    for (; slot.expert < shape[0]; slot.expert++) {
        const clqi_text usual = clqi_gguf_hub_name(job->family, &slot);
        place.origin = find(job, &slot);
        place.first_row = slot.expert * shape[1];
        if (place.origin == CLQI_NO_TENSOR)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it lacks the tensor '%s', which a %s model needs",
                             job->original->path, usual.chars, job->family->model_type);
        json_object_del(job->unplaced, usual.chars);
        const clqi_stored_tensor *original = &job->original->table.tensors[place.origin];
        const clqi_stored_tensor tensor = {original->name, original->dtype, is_vector ? 1 : 2,
                                           .shape = {shape[1], shape[2]}};
        CLQI_TRY(check_tensor(job, &place, &tensor, error));
        clqi_tensor_info info = job->original->infos[place.origin];
        info.is_verbatim &= !place.is_transposed;
        info.row_step = place.is_transposed ? 1 : info.row_step;
        dtype = is_vector ? CLQ_F32 : clqi_stored_dtype_native(original->dtype);
        CLQI_TRY(clqi_gguf_source_add(job->source, &tensor, &info, &place, error));
    }
    return clqi_gguf_add(&job->source->gguf, clqi_gguf_name(&slot).chars, clqi_gguf_type_of_dtype(dtype),
                         is_vector ? 1 : 2 + is_stacked, shape + !is_stacked, error);
}

static clq_status place_module(const conversion *job, clqi_gguf_slot slot, clq_error *error)
{
    clqi_text word = {0};
    clqi_text_append(&word, " %s ", slot.module->name);
    CLQI_TRY(place_slot(job, slot, error));
    slot.is_bias = true;
    if (strstr(job->family->biases, word.chars) && (job->family->is_gpt2 || find(job, &slot) != CLQI_NO_TENSOR))
        return place_slot(job, slot, error);
    return CLQ_OK;
}

/* Some tied models store the head as well. A head that was trained apart may differ in only a few rows. */
static clq_status is_copy(const conversion *job, size_t head, size_t embedding, bool *is_same, clq_error *error)
{
    const clqi_source *folder = job->source->folder;
    const clqi_stored_tensor *tensors = job->original->table.tensors;
    char runs[2][16384];
    *is_same = job->original->infos[head].is_verbatim && job->original->infos[embedding].is_verbatim &&
               tensors[head].bytes == tensors[embedding].bytes;
    clqi_reader readers[2] = {0};
    clq_status status = CLQ_OK;
    for (uint64_t at = 0; at < tensors[head].bytes && *is_same; at += sizeof *runs) {
        const uint64_t count = clqi_min(tensors[head].bytes - at, sizeof *runs);
        for (int i = 0; i < 2 && status == CLQ_OK; i++)
            status = folder->read(folder, &readers[i], (clqi_tile){i ? head : embedding, at, count},
                                  &(clq_tensor){CLQ_U8, 1, {count}, .data = runs[i]}, error);
        *is_same = status == CLQ_OK && memcmp(runs[0], runs[1], count) == 0;
    }
    clqi_reader_close(&readers[0]);
    clqi_reader_close(&readers[1]);
    return status;
}

static clq_status place_head(const conversion *job, const clqi_gguf_slot *slot, size_t embedding, clq_error *error)
{
    const size_t head = find(job, slot);
    bool is_tied = job->shape.is_tied;
    if (is_tied && head != CLQI_NO_TENSOR) {
        CLQI_TRY(is_copy(job, head, embedding, &is_tied, error));
        if (is_tied)
            json_object_del(job->unplaced, clqi_gguf_hub_name(job->family, slot).chars);
        else
            clqi_warn(job->notifier,
                      "config.json ties the head to the embedding, but the two differ, so both are kept");
    }
    return is_tied ? CLQ_OK : place_module(job, *slot, error);
}

static clq_status place_tensors(conversion *job, clq_error *error)
{
    CLQI_TRY(find_known_tensors(job, error));
    const size_t embedding = find(job, &(clqi_gguf_slot){.module = job->family->outer});
    if (embedding != CLQI_NO_TENSOR)
        job->shape.axes[CLQI_AXIS_TOKENS] = job->original->table.tensors[embedding].shape[0];
    for (clqi_gguf_slot slot = {.module = job->family->outer}; slot.module->name; slot.module++)
        CLQI_TRY(strcmp(slot.module->name, "output") == 0 ? place_head(job, &slot, embedding, error)
                                                          : place_module(job, slot, error));
    for (clqi_gguf_slot slot = {.is_in_layer = true}; slot.layer < job->shape.layers; slot.layer++) {
        for (const clqi_gguf_module *const *list = job->family->layers; *list; list++) {
            for (slot.module = *list; slot.module->name; slot.module++)
                CLQI_TRY(place_module(job, slot, error));
        }
    }
    void *left = json_object_iter(job->unplaced);
    if (left)
        return has_no_place(job, (size_t)json_integer_value(json_object_iter_value(left)), error);
    job->source->llama3 = job->shape.llama3;
    if (job->shape.llama3.factor == 0)
        return CLQ_OK;
    return clqi_gguf_add(&job->source->gguf, "rope_freqs.weight", clqi_gguf_type_of_dtype(CLQ_F32), 1,
                         (uint64_t[]){job->shape.axes[CLQI_AXIS_HEAD] / 2}, error);
}

static clq_status choose_family(conversion *job, clq_error *error)
{
    const clqi_model *model = job->original;
    if (!model->folder.config)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: GGUF needs the model's whole folder, with its config.json and tokenizer", model->path);
    job->family = clqi_gguf_family_of_config(model->folder.config);
    if (job->family)
        return CLQ_OK;
    clqi_text known = {0};
    clqi_gguf_list_families(&known);
    return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                     "%s: clquant cannot convert the model type '%s' to GGUF; it knows %s. Convert the model with "
                     "llama.cpp's convert_hf_to_gguf.py, and quantize that file: a GGUF source may be of any "
                     "architecture",
                     model->path, model->type, known.chars);
}

/* Only a model in the hub cache has a name that is more than what its folder happens to be called. */
static void put_name(const char *folder, clqi_gguf_keys *keys)
{
    const char *repository = strstr(folder, "/models--"), *end = repository ? strstr(repository, "/snapshots/") : NULL;
    const char *start = end;
    while (start && start[-1] != '/' && strncmp(start - 2, "--", 2) != 0)
        start--;
    clqi_text name = {0};
    clqi_text_append(&name, "%.*s", (int)(end - start), start ? start : "");
    clq_make_printable(name.chars);
    if (name.length)
        clqi_gguf_set_string(keys, "general.name", name.chars);
}

static clq_status convert(conversion *job, const char *splitter, clq_error *error)
{
    const clqi_model_folder *folder = &job->original->folder;
    clqi_gguf_keys *keys = &job->source->gguf.keys;
    CLQI_TRY(choose_family(job, error));
    clqi_gguf_set_string(keys, "general.architecture", job->family->architecture);
    clqi_gguf_set_string(keys, "general.type", "model");
    put_name(folder->path, keys);
    const clq_status status =
        clqi_gguf_read_config(job->family, folder->config, job->notifier, keys, &job->shape, error);
    if (status != CLQ_OK) {
        clqi_error_prefix(error, "%s/config.json", folder->path);
        return status;
    }
    CLQI_TRY(place_tensors(job, error));
    const uint64_t tokens = job->shape.axes[CLQI_AXIS_TOKENS];
    if (job->family->interleaves_heads)
        clqi_gguf_set_integer(keys, "llama.vocab_size", CLQI_GGUF_U32, tokens);
    const clqi_tokenizer_request request = {folder->path, folder->config,        tokens,
                                            splitter,     job->family->is_gemma, job->notifier};
    CLQI_TRY(clqi_gguf_convert_tokenizer(&request, keys, error));
    return keys->failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

clq_status clqi_gguf_source_convert(clqi_source *folder, const char *splitter, const clqi_notifier *notifier,
                                    clqi_source **source, clq_error *error)
{
    if (clqi_gguf_source_create(source, error) != CLQ_OK) {
        clqi_source_close(folder);
        return CLQ_OUT_OF_MEMORY;
    }
    conversion job = {(clqi_gguf_source *)*source, &folder->model, .notifier = notifier, .unplaced = json_object()};
    job.source->folder = folder;
    (*source)->read = read_tile;
    (*source)->model = folder->model;
    (*source)->model.table = (clqi_tensor_table){0};
    (*source)->model.infos = NULL;
    const clq_status status = job.unplaced ? convert(&job, splitter, error) : CLQI_OUT_OF_MEMORY(error);
    json_decref(job.unplaced);
    return status;
}
