/* What the sources share. */
#include "containers/gguf/source.h"

#include <stdlib.h>

static void release(clqi_source *base)
{
    clqi_gguf_source *source = (clqi_gguf_source *)base;
    /* The files belong to the folder's source, or to the GGUF model. */
    base->model.folder = (clqi_model_folder){.config = source->folder ? NULL : base->model.folder.config};
    clqi_source_close(source->folder);
    clqi_gguf_free(&source->gguf);
    free(source->places);
    free(source->shard_names);
}

clq_status clqi_gguf_source_create(clqi_source **source, clq_error *error)
{
    clqi_gguf_source *made = calloc(1, sizeof *made);
    *source = (clqi_source *)made;
    if (!made)
        return CLQI_OUT_OF_MEMORY(error);
    made->base.release = release;
    return CLQ_OK;
}

clq_status clqi_gguf_source_add(clqi_gguf_source *source, const clqi_stored_tensor *tensor,
                                const clqi_tensor_info *info, const clqi_gguf_place *place, clq_error *error)
{
    const clqi_tensor_table *table = &source->base.model.table;
    const size_t capacity = table->capacity;
    CLQI_TRY(
        clqi_model_add(&source->base.model, tensor->name, tensor->dtype, tensor->rank, tensor->shape, info, error));
    if (table->capacity != capacity) {
        clqi_gguf_place *places = realloc(source->places, table->capacity * sizeof *places);
        if (!places)
            return CLQI_OUT_OF_MEMORY(error);
        source->places = places;
    }
    source->places[table->count - 1] = *place;
    return CLQ_OK;
}

clqi_gguf_place clqi_gguf_place_of(const clqi_gguf_family *family, const clqi_gguf_slot *slot, uint64_t head_rows)
{
    const clqi_gguf_module *module = slot->module;
    const bool is_rotated = strcmp(module->name, "attn_q") == 0 || strcmp(module->name, "attn_k") == 0;
    return (clqi_gguf_place){
        .head_rows = family->interleaves_heads && is_rotated ? head_rows : 0,
        .has_one_added = family->is_gemma && !module->columns,
        .is_transposed = family->is_gpt2 && slot->is_in_layer && module->columns && !slot->is_bias,
        .factor = 1,
    };
}

void clqi_gguf_reorder_heads(const void *source, uint64_t bytes, uint64_t row_bytes, uint64_t head_rows, bool to_gguf,
                             void *target)
{
    for (uint64_t row = 0; row < bytes / row_bytes; row++) {
        const uint64_t within = row % head_rows, hub_row = row - within + within / 2 + within % 2 * (head_rows / 2);
        memcpy((char *)target + (to_gguf ? row : hub_row) * row_bytes,
               (const char *)source + (to_gguf ? hub_row : row) * row_bytes, row_bytes);
    }
}
