/* What vLLM 0.35 asks of a checkpoint. tests/vllm/test_check.py tries these rules on its engine. */
#include <inttypes.h>
#include <string.h>

#include "containers/compressed_tensors/check/checker.h"
#include "containers/compressed_tensors/lists.h"
#include "model/names.h"

enum {
    MARLIN_OUTPUTS = 64,
    MARLIN_EXPERT_INPUTS = 128,
};

static bool is_scheme(const clqi_group *group, const char *scheme)
{
    return strcmp(clqi_group_scheme(group), scheme) == 0;
}

static bool is_mx(const clqi_group *group)
{
    return (is_scheme(group, "mxfp4") || is_scheme(group, "mxfp8")) && group->weights.block[1] == 32;
}

static bool is_packed_weight_only(const clqi_group *group)
{
    const clqi_strategy strategy = group->weights.strategy;
    return group->packing == CLQI_PACKING_WORDS && !group->inputs.bits &&
           (strategy == CLQI_PER_GROUP || strategy == CLQI_PER_CHANNEL);
}

static bool has_linear_method(const clqi_group *group)
{
    const clqi_numbers *weights = &group->weights, *inputs = &group->inputs;
    if (group->packing == CLQI_PACKING_WORDS)
        return weights->block[0] == 1 && weights->bits >= 2;
    if (!weights->is_symmetric)
        return false;
    if (is_scheme(group, "nvfp4"))
        return weights->block[1] == 16 && (!inputs->bits || inputs->strategy == CLQI_PER_TENSOR_GROUP);
    if (weights->is_float)
        return is_mx(group) || (weights->bits == 8 && weights->strategy != CLQI_PER_GROUP);
    return inputs->bits == 8 && (weights->bits == 4 || (weights->bits == 8 && !weights->block[1]));
}

/* NULL if vLLM has a method for experts in this group; otherwise what it would take. */
static const char *expert_remedy(const clqi_group *group)
{
    const clqi_numbers *weights = &group->weights, *inputs = &group->inputs;
    if (is_packed_weight_only(group) && weights->bits == 8 && !weights->is_symmetric)
        return "8-bit experts must be symmetric (leave out --asymmetric)";
    if (is_mx(group) || is_scheme(group, "nvfp4") || is_packed_weight_only(group))
        return NULL;
    const bool is_dynamic_by_token = inputs->bits == 8 && inputs->strategy == CLQI_PER_TOKEN;
    if (!weights->is_float)
        return is_dynamic_by_token && (weights->bits == 4 || weights->strategy == CLQI_PER_CHANNEL)
                   ? NULL
                   : "integer experts need a scale for each row or group, and dynamic activations or none "
                     "(--activations dynamic)";
    const bool is_taken = weights->strategy == CLQI_PER_BLOCK     ? inputs->bits && inputs->is_dynamic
                          : weights->strategy == CLQI_PER_CHANNEL ? is_dynamic_by_token
                                                                  : inputs->bits && inputs->strategy == CLQI_PER_TENSOR;
    return is_taken ? NULL
                    : "FP8 experts need dynamic activations, unless weights and activations both have one scale "
                      "(--activations dynamic)";
}

/* Says so if the module needs other kernels. */
static bool check_marlin_takes(const clqi_checker *checker, const clqi_module *module)
{
    const clqi_numbers *weights = &module->group->weights;
    const uint64_t size = weights->block[1];
    if ((weights->bits == 4 || (weights->bits == 8 && weights->is_symmetric)) &&
        (size == 0 || size == 32 || size == 64 || size == 128))
        return true;
    clqi_found(checker->findings, CLQI_WARNING_RULE("kernel"), CLQI_IN_VLLM, module->name,
               "Marlin takes only 4 bits or symmetric 8 bits, by row or in groups of 32, 64 or 128, so this module "
               "depends on the Humming kernels");
    return false;
}

static void check_expert(const clqi_checker *checker, const clqi_module *module)
{
    const clqi_group *group = module->group;
    const char *remedy = expert_remedy(group);
    if (remedy)
        clqi_found(checker->findings, CLQI_ERROR_RULE("expert-scheme"), CLQI_IN_VLLM, module->name,
                   "there is no method for these experts: %s", remedy);
    else if (is_packed_weight_only(group))
        check_marlin_takes(checker, module);
    static const char *const first_projections[] = {"gate_proj", "w1", NULL};
    if (!is_packed_weight_only(group) || group->weights.strategy != CLQI_PER_CHANNEL ||
        !clqi_name_is_among(clqi_last_part(module->name), first_projections))
        return;
    if (clqi_module_columns(checker, module, group) % MARLIN_EXPERT_INPUTS != 0)
        clqi_found(checker->findings, CLQI_ERROR_RULE("expert-kernel"), CLQI_IN_VLLM, module->name,
                   "only Marlin runs weight-only experts with a scale for each row, and it needs a hidden size that is "
                   "a multiple of 128; use --activations dynamic or int4");
    else
        clqi_found(checker->findings, CLQI_WARNING_RULE("expert-kernel"), CLQI_IN_VLLM, module->name,
                   "only Marlin runs weight-only experts with a scale for each row, so on an H100 vLLM needs "
                   "--moe-backend marlin; --activations dynamic or int4 load on every GPU");
}

static void check_kernel(const clqi_checker *checker, size_t first)
{
    const clqi_module *module = &checker->modules[first];
    const clqi_numbers *weights = &module->group->weights;
    uint64_t outputs = 0;
    for (size_t i = first; i != CLQI_NO_TENSOR; i = checker->model.infos[i].next_fused) {
        if (weights->strategy == CLQI_PER_BLOCK && outputs % weights->block[0] != 0)
            clqi_found(checker->findings, CLQI_ERROR_RULE("fused-blocks"), CLQI_IN_VLLM, module->name,
                       "blocks of %" PRIu64 " rows do not divide the modules of its fused set", weights->block[0]);
        outputs += checker->modules[i].weight->shape[0];
    }
    if (is_packed_weight_only(module->group) && check_marlin_takes(checker, module) && outputs % MARLIN_OUTPUTS != 0 &&
        checker->model.infos[first].role != CLQI_ROLE_HEAD)
        clqi_found(checker->findings, CLQI_NOTE_RULE("kernel-shape"), CLQI_IN_VLLM, module->name,
                   "Marlin works on multiples of 64 outputs, and this has %" PRIu64
                   "; vLLM 0.35 pads it, but older releases refuse it",
                   outputs);
}

/* vLLM looks for a target anywhere in the name of a module's class. */
static bool targets_embedding_class(const clqi_group *group)
{
    for (size_t i = 0; i < json_array_size(group->targets); i++) {
        if (strstr(CLQI_VLLM_EMBEDDING_CLASS, json_string_value(json_array_get(group->targets, i))))
            return true;
    }
    return false;
}

static void check_embedding(const clqi_checker *checker, const clqi_module *module)
{
    const clqi_group *group = module->group;
    const unsigned traits = checker->model.family.traits;
    if (!(traits & CLQI_VLLM_PACKS_EMBEDDING))
        clqi_found(checker->findings, CLQI_WARNING_RULE("float-embedding"), CLQI_IN_VLLM, module->name,
                   "it is quantized, but vLLM builds most families' embeddings in floats, and is not known to take "
                   "those of a %s model. For vLLM, leave out --embeddings, or with --size give --ignore for it",
                   checker->model.type);
    else if (!is_packed_weight_only(group) || !group->weights.is_symmetric || 32 % group->weights.bits != 0)
        clqi_found(checker->findings, CLQI_ERROR_RULE("scheme"), CLQI_IN_VLLM, module->name,
                   "an embedding must be packed symmetric integers of 2, 4 or 8 bits, by row or group, without "
                   "quantized activations");
    else if ((traits & CLQI_VLLM_HIDES_EMBEDDING) && !targets_embedding_class(group))
        clqi_found(checker->findings, CLQI_ERROR_RULE("not-targeted"), CLQI_IN_VLLM, module->name,
                   "it is stored quantized, but in a %s model vLLM knows it only by its class, so `targets` must have "
                   "'" CLQI_VLLM_EMBEDDING_CLASS "'",
                   checker->model.type);
}

/* vLLM makes one parameter of a fused set, and one of a layer's experts. */
static void check_peers(const clqi_checker *checker, size_t index)
{
    const clqi_module *module = &checker->modules[index];
    const clqi_module *peer = &checker->modules[checker->model.infos[index].first_peer];
    const bool have_groups = module->group && peer->group;
    if (module->is_quantized == peer->is_quantized && (!have_groups || clqi_groups_agree(module->group, peer->group)))
        return;
    clqi_found(checker->findings, CLQI_ERROR_RULE("fused-set"), CLQI_IN_VLLM, module->name,
               "it is fused with '%s', but they are not quantized alike", peer->name);
}

static void check_module(const clqi_checker *checker, size_t index)
{
    const clqi_module *module = &checker->modules[index];
    const clqi_group *group = module->group;
    const clqi_tensor_info *info = &checker->model.infos[index];
    if (info->role == CLQI_ROLE_UNQUANTIZED) {
        clqi_found(checker->findings, CLQI_ERROR_RULE("built-in-floats"), CLQI_IN_VLLM, module->name,
                   "it is quantized, but vLLM builds it in floats");
    } else if (info->role == CLQI_ROLE_ROUTER) {
        clqi_found(checker->findings, CLQI_WARNING_RULE("built-in-floats"), CLQI_IN_VLLM, module->name,
                   "it is quantized, but vLLM builds most routers in floats");
    } else if (info->role == CLQI_ROLE_EMBEDDING) {
        check_embedding(checker, module);
    } else if (group->weights.strategy == CLQI_PER_BLOCK && clqi_name_ends_with(module->name, "lm_head")) {
        clqi_found(checker->findings, CLQI_ERROR_RULE("scheme"), CLQI_IN_VLLM, module->name,
                   "a head cannot have scales by block; give it one for each row (--layer-scheme lm_head=fp8)");
    } else if (!has_linear_method(group)) {
        clqi_found(checker->findings, CLQI_ERROR_RULE("scheme"), CLQI_IN_VLLM, module->name,
                   "there is no method for the weights, activations and format of %s", group->name);
    } else if (clqi_experts_length(module->name, strlen(module->name))) {
        check_expert(checker, module);
    } else if (group->weights.strategy == CLQI_PER_BLOCK && !group->inputs.bits) {
        clqi_found(checker->findings, CLQI_ERROR_RULE("scheme"), CLQI_IN_VLLM, module->name,
                   "FP8 in blocks fails to load without activations; use --activations dynamic, or --scheme fp8");
    } else if (info->first_fused == index) {
        check_kernel(checker, index);
    }
    if (is_mx(group) && !group->inputs.bits)
        clqi_found(checker->findings, CLQI_NOTE_RULE("mx-activations"), CLQI_IN_VLLM, module->name,
                   "the activations are quantized too on a GPU that multiplies in MX, although the config has none");
}

void clqi_check_for_vllm(const clqi_checker *checker)
{
    for (size_t i = 0; i < checker->module_count; i++) {
        const clqi_group *group = checker->modules[i].group;
        check_peers(checker, i);
        if (group && group->packing != CLQI_PACKING_UNKNOWN)
            check_module(checker, i);
    }
    const clqi_numbers *cache = &checker->groups.cache;
    if (cache->bits && (cache->bits != 8 || !cache->is_float || !cache->is_symmetric ||
                        (cache->strategy != CLQI_PER_TENSOR && cache->strategy != CLQI_PER_HEAD)))
        clqi_found(checker->findings, CLQI_ERROR_RULE("cache-scheme"), CLQI_IN_VLLM, NULL,
                   "the cache must be symmetric FP8, with the strategy tensor or attn_head");
}
