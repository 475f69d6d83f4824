#include "jobs/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/tensor.h"
#include "jobs/sources.h"
#include "runner/worker.h"

clq_status clqi_model_view_open(clq_model *view, clqi_source *source, clq_context *context, clq_error *error)
{
    const clqi_model *model = &source->model;
    *view = (clq_model){source, {.context = context}, .tensors = calloc(model->table.count + 1, sizeof *view->tensors)};
    if (!view->tensors)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < model->table.count; i++) {
        const clqi_stored_tensor *tensor = &model->table.tensors[i];
        const clqi_tensor_info *info = &model->infos[i];
        view->tensors[i] = (clq_model_tensor){
            .name = tensor->name,
            .rank = tensor->rank,
            .shape = tensor->shape,
            .dtype = info->dtype,
            .format = info->format.scheme ? &info->format : NULL,
            .stored_bytes = info->stored_bytes,
        };
    }
    return CLQ_OK;
}

void clqi_model_view_close(clq_model *view)
{
    clqi_reader_close(&view->reader);
    free(view->tile.data);
    free(view->tensors);
}

clq_status clq_model_open(clq_context *context, const char *path, clq_model **model, clq_error *error)
{
    if (model)
        *model = NULL;
    if (!context || !path || !model)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context, the path or the place for the model is NULL");
    clq_model *made = calloc(1, sizeof *made);
    if (!made)
        return CLQI_OUT_OF_MEMORY(error);
    clq_status status = clqi_open_model(path, &made->source, error);
    if (status == CLQ_OK)
        status = clqi_model_view_open(made, made->source, context, error);
    if (status == CLQ_OK)
        *model = made;
    else
        clq_model_close(made);
    return status;
}

void clq_model_close(clq_model *model)
{
    if (!model)
        return;
    clqi_model_view_close(model);
    clqi_source_close(model->source);
    free(model);
}

const char *clq_model_folder(const clq_model *model)
{
    return model ? model->source->model.folder.path : NULL;
}

const clq_model_tensor *clq_model_tensor_at(const clq_model *model, size_t index)
{
    return model && index < model->source->model.table.count ? &model->tensors[index] : NULL;
}

const clq_model_tensor *clq_model_find(const clq_model *model, const char *name)
{
    return model && name ? clq_model_tensor_at(model, clqi_model_find(&model->source->model, name)) : NULL;
}

clq_status clqi_model_view_find(const clq_model *view, const char *name, size_t *tensor, clq_error *error)
{
    if (!view || !name)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the model or the tensor's name is NULL");
    const clqi_model *model = &view->source->model;
    *tensor = clqi_model_find(model, name);
    if (*tensor != CLQI_NO_TENSOR)
        return CLQ_OK;
    clqi_no_such_tensor(&model->table, name, model->path, error);
    return CLQ_INVALID_ARGUMENT;
}

clq_status clqi_model_view_check_read(const clq_model *view, const char *name, const clq_tensor *values, size_t *tensor,
                                      clq_error *error)
{
    CLQI_TRY(clqi_model_view_find(view, name, tensor, error));
    CLQI_TRY(clqi_tensor_check_floats(values, "the values", error));
    const clq_model_tensor *found = &view->tensors[*tensor];
    if (!found->dtype)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: tensor '%s' is not f32, f16 or bf16",
                         view->source->model.infos[*tensor].path, name);
    if (!values->buffer && values->rank == found->rank &&
        memcmp(values->shape, found->shape, found->rank * sizeof *found->shape) == 0)
        return CLQ_OK;
    clqi_text shape = {0};
    clqi_text_append_list(&shape, found->shape, found->rank);
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the values of '%s' need host memory of the shape %s", name,
                     shape.chars);
}

static clq_status read_tensor(clq_model *model, size_t tensor, const clq_tensor *values, clq_error *error)
{
    const clqi_tensor_info *info = &model->source->model.infos[tensor];
    const clq_dtype dtype = info->format.scheme ? values->dtype : info->dtype;
    clq_tensor tile;
    for (uint64_t first = 0; first < clqi_tensor_count(values); first += clqi_tensor_count(&tile)) {
        CLQI_TRY(clqi_read_next(model->source, &model->reader, tensor, dtype, first, &model->tile, &tile, error));
        char *target = (char *)values->data + first * clq_dtype_size(values->dtype);
        if (dtype == values->dtype) {
            memcpy(target, tile.data, clq_tensor_bytes(&tile));
        } else if (clqi_convert_floats(&tile, values->dtype, target, error) != CLQ_OK) {
            clqi_error_prefix(error, "%s: tensor '%s'", info->path, model->tensors[tensor].name);
            return CLQ_NOT_FINITE;
        }
    }
    return CLQ_OK;
}

clq_status clq_model_read(clq_model *model, const char *name, const clq_tensor *values, clq_error *error)
{
    size_t tensor = 0;
    CLQI_TRY(clqi_model_view_check_read(model, name, values, &tensor, error));
    const fenv_t callers_mode = clqi_float_mode_reset();
    const clq_status status = read_tensor(model, tensor, values, error);
    clqi_float_mode_restore(&callers_mode);
    return status;
}
