#include "containers/compressed_tensors/loaders.h"

#include "base/size.h"
#include "containers/compressed_tensors/layout.h"
#include "model/names.h"

clq_status clqi_compressed_tensors_check_model(const clqi_model *model, clq_error *error)
{
    for (size_t i = 0; i < model->table.count; i++) {
        if (clqi_family_transposes(model->family, &model->table.tensors[i]))
            return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                             "%s: GPT-2's family stores its layers transposed, as Conv1D, which the compressed-tensors "
                             "format cannot describe",
                             model->infos[i].path);
    }
    return CLQ_OK;
}

static bool has_tied_head(const json_t *config)
{
    return json_is_true(json_object_get(config, "tie_word_embeddings")) ||
           json_is_true(json_object_get(json_object_get(config, "text_config"), "tie_word_embeddings"));
}

const char *clqi_why_loaders_need_floats(const clqi_model *model, size_t tensor)
{
    if (model->infos[tensor].role == CLQI_ROLE_EMBEDDING)
        return clqi_role_name(CLQI_ROLE_EMBEDDING);
    if (clqi_name_ends_with(model->table.tensors[tensor].name, "lm_head.weight") && has_tied_head(model->folder.config))
        return "output head, tied to the embedding";
    return NULL;
}

/* Loaders work out the group size from the shapes, so a short last group would load with wrong values. */
const char *clqi_why_loaders_misread(const clqi_model *model, size_t tensor, const clqi_format *format)
{
    const uint64_t *shape = model->table.tensors[tensor].shape;
    const bool divides =
        shape[0] % format->scheme->block_rows == 0 && shape[1] % clqi_max(clqi_format_group(format), 1) == 0;
    return divides ? NULL : "the scheme's blocks do not divide it";
}

static bool has_experts_in(const clqi_plan *plan, const clqi_format *format)
{
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const char *name = plan->model->table.tensors[i].name;
        if (plan->choices[i].format == format && clqi_experts_length(name, clqi_module_length(name)))
            return true;
    }
    return false;
}

/* transformers 5 dequantizes experts to fuse them, and then knows no global scale, zero point, block or MXFP8 scale. */
static bool survives_fusing(const clqi_format *format)
{
    if (clqi_storage_of(format)->codes == CLQI_STORED_F8_E4M3)
        return clqi_format_group(format) == 0;
    return !clqi_format_has_global_scale(format) && !format->options.asymmetric;
}

static void warn_of_format(const clqi_plan *plan, const clqi_format *format, const clqi_notifier *notifier)
{
    const clqi_model *model = plan->model;
    const clqi_storage *storage = clqi_storage_of(format);
    if (model->family->experts != CLQI_EXPERTS_IN_OUT && !survives_fusing(format) && has_experts_in(plan, format))
        clqi_warn(notifier,
                  "transformers 5 (as of 5.27) cannot read experts in %s%s: it fails, or loads wrong weights. Use "
                  "another loader, or --layer-scheme experts=mxfp4 (or fp8, int8, symmetric int4)",
                  format->options.asymmetric ? "asymmetric " : "", storage->scheme);
    if ((storage->codes == CLQI_STORED_U8 || storage->codes == CLQI_STORED_I32) && model->family->loader_reads_weights)
        clqi_warn(notifier,
                  "transformers 5 (as of 5.27) cannot load a %s model in %s, whose weights are packed. Use another "
                  "loader, or --scheme fp8",
                  model->type, storage->scheme);
    if (storage->scale_type && model->folder.config && model->dtype != CLQ_BF16)
        clqi_warn(notifier, "the model is %s, but transformers loads %s only with dtype=torch.bfloat16",
                  clq_dtype_name(model->dtype), storage->scheme);
}

void clqi_warn_of_loaders(const clqi_plan *plan, clq_activations wanted, const clqi_notifier *notifier)
{
    for (const clqi_format *format = plan->formats; format < plan->formats + plan->format_count; format++) {
        if (!format->tensor_count)
            continue;
        warn_of_format(plan, format, notifier);
        if (wanted != CLQ_ACTIVATIONS_DEFAULT && wanted != format->activations)
            clqi_warn(notifier, "%s has no %s activations, so they are %s", format->scheme->name,
                      clqi_activations_name(wanted),
                      format->activations == CLQ_ACTIVATIONS_NONE ? "not quantized" : "dynamic");
    }
}
