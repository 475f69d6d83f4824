#include "containers/compressed_tensors/mixing.h"

#include "containers/compressed_tensors/loaders.h"
#include "containers/compressed_tensors/storage.h"
#include "containers/compressed_tensors/transformers_faults.h"
#include "model/embeddings.h"
#include "model/loader_names.h"
#include "model/names.h"

static bool has_split_layers(const clqi_model *model)
{
    clqi_names names;
    for (size_t i = 0; i < model->table.count && model->family.renames; i++) {
        const char *name = model->table.tensors[i].name;
        if (model->infos[i].role != CLQI_ROLE_LINEAR)
            continue;
        clqi_loader_names(&model->family, CLQI_TRANSFORMERS_5, name, clqi_module_length(name), &names);
        if (names.is_split)
            return true;
    }
    return false;
}

/* Where transformers 5 splits or joins weights, it cannot do so with packed integers. */
const char *clqi_mixable_schemes(const clqi_model *model)
{
    if ((model->family.traits & CLQI_CONVERTS_WEIGHTS) || has_split_layers(model))
        return "fp8";
    return "int2,int3,int4,int5,int6,int7,int8-group,int8";
}

static bool is_fused_expert(const clqi_model *model, size_t tensor)
{
    const char *name = model->table.tensors[tensor].name;
    return clqi_family_fuses_experts(&model->family) && clqi_experts_length(name, clqi_module_length(name));
}

/* transformers 5 decodes all experts by one group, and some whole models too. */
bool clqi_shares_format_across_layers(const clqi_model *model, size_t tensor)
{
    if (model->infos[tensor].role == CLQI_ROLE_EMBEDDING)
        return false;
    return is_fused_expert(model, tensor) || clqi_needs_decoding_on_load(model, tensor, true);
}

bool clqi_mixes_embeddings(const clqi_model *model)
{
    if (!clqi_model_is_encoder(model) || (model->family.traits & CLQI_VLLM_PACKS_EMBEDDING))
        return false;
    for (size_t i = 0; i < model->table.count; i++) {
        if (clqi_is_token_table(model, i))
            return !clqi_why_loaders_need_floats(model, i) && !clqi_needs_decoding_on_load(model, i, false) &&
                   !(model->family.traits & CLQI_READS_WEIGHTS);
    }
    return false;
}

bool clqi_mixes_well(const clqi_model *model, size_t tensor, const clqi_format *format)
{
    if (!format)
        return !is_fused_expert(model, tensor);
    if (format->options.asymmetric && is_fused_expert(model, tensor))
        return false;
    /* vLLM loads a head only if it has scales for each row. */
    if (format->scheme->block_rows > 1 && clqi_name_ends_with(model->table.tensors[tensor].name, CLQI_HEAD_NAME))
        return false;
    /* Unless it is for vLLM, an embedding beside other formats has to be stored as bytes. */
    if (model->infos[tensor].role == CLQI_ROLE_EMBEDDING && !(model->family.traits & CLQI_VLLM_PACKS_EMBEDDING) &&
        format->scheme->bits != 8)
        return false;
    return !clqi_why_loaders_misread(model, tensor, format);
}
