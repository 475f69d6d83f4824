/* An output's config.json. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "containers/compressed_tensors/layout.h"
#include "containers/compressed_tensors/lists.h"
#include "containers/compressed_tensors/source.h"
#include "containers/compressed_tensors/transformers_faults.h"
#include "model/names.h"

/* SIZE_MAX if none is quantized. */
static size_t format_of_experts(const clqi_plan *plan)
{
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const char *name = plan->model->table.tensors[i].name;
        if (plan->choices[i].format && clqi_experts_length(name, clqi_module_length(name)))
            return (size_t)(plan->choices[i].format - plan->formats);
    }
    return SIZE_MAX;
}

/* The groups start with the main one. But transformers 5 decodes the experts by the first group whose patterns say
 * "experts", as those of shared experts do too; if that is the wrong one, the experts' own group comes first. */
static size_t first_format(const clqi_plan *plan, const json_t *lists)
{
    const size_t experts = format_of_experts(plan);
    for (size_t i = plan->main_format; experts != SIZE_MAX && i != experts; i = (i + 1) % plan->format_count) {
        if (clqi_family_fuses_experts(&plan->model->family) && clqi_targets_say_experts(json_array_get(lists, i + 1)))
            return experts;
    }
    return plan->main_format;
}

/* transformers 5 can also decode the weights as it reads them, which some families need. It then knows one group. */
static bool asks_to_dequantize(const clqi_plan *plan)
{
    for (size_t i = 0; clqi_plan_used_formats(plan) == 1 && i < plan->model->table.count; i++) {
        const clqi_format *format = plan->choices[i].format;
        if (format && clqi_needs_decoding_on_load(plan->model, i, clqi_format_is_packed(format)))
            return true;
    }
    return false;
}

static clq_status describe(clqi_checkpoint_sink *sink, const json_t *lists, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    const size_t first = sink->first_format = first_format(plan, lists);
    const char *storage = "mixed-precision";
    json_t *groups = json_object();
    bool failed = false;
    for (size_t i = 0; i < plan->format_count; i++) {
        const size_t index = (first + i) % plan->format_count;
        const clqi_format *format = &plan->formats[index];
        if (!format->tensor_count)
            continue;
        char name[32];
        (void)snprintf(name, sizeof name, "group_%zu", json_object_size(groups));
        json_t *targets = json_incref(json_array_get(lists, index + 1));
        failed |= json_object_set_new(groups, name, clqi_format_describe(format, targets)) != 0;
        if (clqi_plan_used_formats(plan) == 1)
            storage = clqi_storage_of(format)->format;
    }
    json_t *made = json_pack("{s:s, s:s, s:s, s:o, s:O}", "quant_method", "compressed-tensors", "format", storage,
                             "quantization_status", "compressed", "config_groups", groups, "ignore",
                             json_array_get(lists, CLQI_LEFT_ALONE));
    if (asks_to_dequantize(plan))
        failed |= json_object_set_new(made, "dequantize", json_true()) != 0;
    failed |= json_object_set_new(sink->config, "quantization_config", made) != 0;
    return failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

const json_t *clqi_group_of(const clqi_checkpoint_sink *sink, const clqi_format *format)
{
    const clqi_plan *plan = sink->base.plan;
    json_t *groups = json_object_get(json_object_get(sink->config, "quantization_config"), "config_groups");
    void *at = json_object_iter(groups);
    for (size_t i = sink->first_format; &plan->formats[i] != format; i = (i + 1) % plan->format_count)
        at = plan->formats[i].tensor_count ? json_object_iter_next(groups, at) : at;
    return json_object_iter_value(at);
}

clq_status clqi_find_transformers_faults(const clqi_checkpoint_sink *sink, clqi_faults *faults, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    const json_t **groups = (const json_t **)calloc(plan->model->table.count + 1, sizeof(json_t *));
    if (!groups)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < plan->model->table.count; i++)
        groups[i] = plan->choices[i].format ? clqi_group_of(sink, plan->choices[i].format) : NULL;
    clqi_transformers_faults(plan->model, json_object_get(sink->config, "quantization_config"), groups, faults);
    free((void *)groups);
    return CLQ_OK;
}

/* See CLQI_NO_EXPERTS. The group comes last, so it serves only if no other says "experts". */
static clq_status keep_joined_floats(clqi_checkpoint_sink *sink, const json_t *lists, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    clqi_faults faults = {0};
    CLQI_TRY(clqi_find_transformers_faults(sink, &faults, error));
    bool helps = faults.drops_floats && format_of_experts(plan) == SIZE_MAX;
    for (size_t i = 0; i < plan->format_count; i++)
        helps &= !clqi_targets_say_experts(json_array_get(lists, i + 1));
    if (!helps)
        return CLQ_OK;
    clqi_format fp8;
    const clqi_preset preset = {.scheme = "fp8", .activations = CLQ_ACTIVATIONS_NONE};
    CLQI_TRY(clqi_preset_resolve(&preset, &(clq_checkpoint_options){0}, plan->model->dtype, &fp8, error));
    json_t *groups = json_object_get(json_object_get(sink->config, "quantization_config"), "config_groups");
    json_t *group = clqi_format_describe(&fp8, json_pack("[s]", CLQI_NO_EXPERTS));
    return json_object_set_new(groups, "no_experts", group) ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static clq_status add_quantization(clqi_checkpoint_sink *sink, clq_error *error)
{
    json_t *lists = NULL;
    clq_status status = clqi_make_lists(sink->base.plan, &lists, error);
    if (status == CLQ_OK)
        status = describe(sink, lists, error);
    if (status == CLQ_OK)
        status = keep_joined_floats(sink, lists, error);
    json_decref(lists);
    return status;
}

static clq_status restate_dtype(json_t *config, clq_dtype dtype, clq_error *error)
{
    for (const char *const *key = (const char *const[]){"dtype", "torch_dtype", NULL}; *key; key++) {
        if (json_is_string(json_object_get(config, *key)) &&
            json_object_set_new(config, *key, json_string(clqi_torch_dtype_name(dtype))))
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

static clq_status add_cache_scheme(const clqi_plan *plan, json_t *quantization, clq_error *error)
{
    bool has_cache = false;
    for (size_t i = 0; i < plan->model->table.count; i++)
        has_cache |= plan->choices[i].has_cache_scale;
    if (has_cache && json_object_set_new(quantization, "kv_cache_scheme",
                                         json_pack("{s:i, s:s, s:b, s:s, s:b}", "num_bits", 8, "type", "float",
                                                   "symmetric", true, "strategy", "tensor", "dynamic", false)))
        return CLQI_OUT_OF_MEMORY(error);
    return CLQ_OK;
}

clq_status clqi_make_config(clqi_checkpoint_sink *sink, clq_dtype float_dtype, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    json_t *original = plan->model->folder.config;
    if (!original && !plan->format_count)
        return CLQ_OK;
    /* The copy is shallow: what changes below the top level changes alike for every output. */
    json_t *config = sink->config = json_object();
    if (!config || (original && json_object_update(config, original)))
        return CLQI_OUT_OF_MEMORY(error);
    json_object_del(config, "quantization_config");
    json_object_del(config, "compression_config");
    json_object_del(json_object_get(config, "text_config"), "quantization_config");
    if (float_dtype) {
        CLQI_TRY(restate_dtype(config, float_dtype, error));
        for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at))
            CLQI_TRY(restate_dtype(json_object_iter_value(at), float_dtype, error));
    }
    if (!plan->format_count)
        return CLQ_OK;
    if (plan->model->has_untied_head && json_object_set_new(config, "tie_word_embeddings", json_false()))
        return CLQI_OUT_OF_MEMORY(error);
    /* Without a stated type, transformers takes that of the first tensor, which may have stayed in f32. */
    if (float_dtype && !json_is_string(json_object_get(config, "dtype")) &&
        !json_is_string(json_object_get(config, "torch_dtype")) &&
        json_object_set_new(config, "dtype", json_string(clqi_torch_dtype_name(float_dtype))))
        return CLQI_OUT_OF_MEMORY(error);
    CLQI_TRY(add_quantization(sink, error));
    return add_cache_scheme(plan, json_object_get(config, "quantization_config"), error);
}
