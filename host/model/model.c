#include "model/model.h"

#include <stdlib.h>

#include "model/names.h"

enum {
    LISTED_NAMES = 10,
};

clq_status clqi_model_add(clqi_model *model, const char *name, clqi_stored_dtype dtype, uint32_t rank,
                          const uint64_t *shape, const clqi_tensor_info *info, clq_error *error)
{
    const size_t index = model->table.count, capacity = model->table.capacity;
    CLQI_TRY(clqi_tensor_table_add(&model->table, name, dtype, rank, shape, error));
    if (model->table.capacity != capacity) {
        clqi_tensor_info *infos = realloc(model->infos, model->table.capacity * sizeof *infos);
        if (!infos)
            return CLQI_OUT_OF_MEMORY(error);
        model->infos = infos;
    }
    model->infos[index] = *info;
    model->infos[index].first_peer = model->infos[index].first_fused = index;
    model->infos[index].next_fused = CLQI_NO_TENSOR;
    return CLQ_OK;
}

void clqi_model_free(clqi_model *model)
{
    clqi_model_folder_close(&model->folder);
    clqi_tensor_table_free(&model->table);
    free(model->infos);
}

size_t clqi_model_find(const clqi_model *model, const char *name)
{
    const clqi_stored_tensor *tensor = clqi_tensor_table_find(&model->table, name);
    return tensor ? (size_t)(tensor - model->table.tensors) : CLQI_NO_TENSOR;
}

bool clqi_model_is_quantized(const clqi_model *model)
{
    for (size_t i = 0; i < model->table.count; i++) {
        if (model->infos[i].format.scheme)
            return true;
    }
    return false;
}

clq_status clqi_no_such_tensor(const clqi_tensor_table *table, const char *name, const char *path, clq_error *error)
{
    clqi_text names = {0};
    for (size_t i = 0; i < table->count && i < LISTED_NAMES; i++)
        clqi_text_append(&names, "%s%s", i ? ", " : "", table->tensors[i].name);
    if (table->count > LISTED_NAMES)
        clqi_text_append(&names, " and %zu more", table->count - LISTED_NAMES);
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: there is no tensor '%s'; it has %s", path, name,
                     table->count ? names.chars : "none");
}

bool clqi_model_restacks(const clqi_model *model, size_t tensor)
{
    const char *stored = model->infos[tensor].stored_name;
    return !(model->family.traits & CLQI_NEVER_STACKED) && stored && clqi_name_ends_with(stored, "_proj") &&
           clqi_module_length(model->table.tensors[tensor].name);
}
