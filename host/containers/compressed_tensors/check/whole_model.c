/* Rules that depend on the model's family, or on what its modules are for. */
#include <stdlib.h>
#include <string.h>

#include "containers/compressed_tensors/check/checker.h"
#include "containers/compressed_tensors/transformers_faults.h"
#include "model/names.h"

static bool says(const json_t *object, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, text) == 0;
}

static clq_status check_family(const clqi_checker *checker, clq_error *error)
{
    const json_t **groups = (const json_t **)calloc(checker->module_count + 1, sizeof(json_t *));
    if (!groups)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < checker->module_count; i++) {
        const clqi_group *group = checker->modules[i].group;
        groups[i] = group ? json_object_get(json_object_get(checker->config, "config_groups"), group->name) : NULL;
    }
    clqi_faults faults = {0};
    clqi_transformers_faults(&checker->model, checker->config, groups, &faults);
    free((void *)groups);
    for (const clqi_fault *fault = faults.items; fault < faults.items + faults.count; fault++) {
        const clqi_rule rule = {fault->rule, fault->is_certain ? CLQ_SEVERITY_ERROR : CLQ_SEVERITY_WARNING};
        const size_t index = fault->subject ? clqi_model_find(&checker->model, fault->subject) : CLQI_NO_TENSOR;
        for (size_t i = 0; i < fault->count; i++)
            clqi_found(checker->findings, rule, CLQI_IN_TRANSFORMERS_5,
                       index == CLQI_NO_TENSOR ? NULL : checker->modules[index].name, "%s", fault->message.chars);
    }
    return CLQ_OK;
}

static void check_role(const clqi_checker *checker, const clqi_module *module, clqi_role role)
{
    clqi_findings *findings = checker->findings;
    if (role == CLQI_ROLE_EXPERT_STACK && module->is_quantized)
        clqi_found(findings, CLQI_WARNING_RULE("not-checked"), CLQI_IN_ALL, module->name,
                   "clquant does not check quantized experts that are stored as one tensor");
    else if (role == CLQI_ROLE_EXPERT_STACK)
        clqi_found(findings, CLQI_NOTE_RULE("float-experts"), CLQI_IN_ALL, module->name,
                   "these experts are stored in floats, and are likely most of the model");
    if (!module->is_quantized)
        return;
    if (role == CLQI_ROLE_SPECIAL)
        clqi_found(findings, CLQI_ERROR_RULE("not-linear"), CLQI_IN_TRANSFORMERS_5, module->name,
                   "it is quantized, but the loader does not make one linear layer of it");
    if (role == CLQI_ROLE_DRAFT)
        clqi_found(findings, CLQI_WARNING_RULE("draft"), CLQI_IN_VLLM, module->name,
                   "it belongs to a draft head, which speculative decoding may not load quantized");
    if (strstr(module->name, ".lora_A") && !checker->model.type[0])
        clqi_found(findings, CLQI_ERROR_RULE("adapter"), CLQI_IN_ALL, module->name,
                   "this is a quantized LoRA adapter, which nothing loads; merge it into its model first");
}

static void check_settings(const clqi_checker *checker, const clqi_group *group)
{
    const json_t *config = checker->names.folder->config;
    const bool is_packed = group->packing == CLQI_PACKING_WORDS || group->packing == CLQI_PACKING_NIBBLES;
    if (is_packed && !says(checker->config, "quantization_status", "compressed"))
        clqi_found(checker->findings, CLQI_ERROR_RULE("status"), CLQI_IN_TRANSFORMERS, group->name,
                   "its weights are packed, but quantization_status is not \"compressed\"");
    const char *key = json_is_string(json_object_get(config, "dtype")) ? "dtype" : "torch_dtype";
    if ((group->packing == CLQI_PACKING_NIBBLES || group->weights.has_exponent_scales) &&
        !says(config, key, "bfloat16"))
        clqi_found(checker->findings, CLQI_WARNING_RULE("dtype"), CLQI_IN_TRANSFORMERS, group->name,
                   "%s loads only with dtype=torch.bfloat16, which is not the config's", clqi_group_scheme(group));
}

clq_status clqi_check_whole_model(const clqi_checker *checker, clq_error *error)
{
    const clqi_model_folder *folder = checker->names.folder;
    for (size_t i = 0; i < checker->module_count; i++)
        check_role(checker, &checker->modules[i], checker->model.infos[i].role);
    for (size_t i = 0; i < checker->groups.count; i++)
        check_settings(checker, &checker->groups.items[i]);
    if (folder->passes_over_shards)
        clqi_found(checker->findings, CLQI_WARNING_RULE("two-models"), CLQI_IN_ALL, "model.safetensors",
                   "an index names other shards; transformers loads this file, which is the one that was checked");
    if (!(checker->model.family.traits & CLQI_TESTED))
        clqi_found(checker->findings, CLQI_NOTE_RULE("untested"), CLQI_IN_ALL, NULL,
                   "the model type '%s' is not in clquant's family table, so the usual names were assumed",
                   checker->model.type);
    if (json_is_true(json_object_get(folder->config, "is_encoder_decoder")) &&
        !json_is_true(json_object_get(checker->config, "dequantize")))
        clqi_found(checker->findings, CLQI_NOTE_RULE("generate"), CLQI_IN_TRANSFORMERS, NULL,
                   "generate() fails unless the weights are decoded first; with one scheme, load it with "
                   "quantization_config=CompressedTensorsConfig(run_compressed=False)");
    return check_family(checker, error);
}
