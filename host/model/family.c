#include "model/family.h"

#include <string.h>

#include "base/size.h"
#include "model/names.h"

bool clqi_is_listed(const char *list, const char *word, size_t length)
{
    for (list += strspn(list, " "); *list && *list != ','; list += strspn(list, " ")) {
        const size_t own = strcspn(list, " ,");
        if (own == length && memcmp(list, word, length) == 0)
            return true;
        list += own;
    }
    return false;
}

static const char *either(const char *first, const char *second)
{
    return first ? first : second;
}

static void complete(clqi_family *family, const clqi_family *row)
{
    family->renames = either(family->renames, row->renames);
    family->vllm_renames = either(family->vllm_renames, row->vllm_renames);
    family->fused_sets = either(family->fused_sets, row->fused_sets);
    family->special = either(family->special, row->special);
    family->f32_modules = either(family->f32_modules, row->f32_modules);
    family->tower = either(family->tower, row->tower);
    family->expert_matrices = either(family->expert_matrices, row->expert_matrices);
    family->experts = family->experts ? family->experts : row->experts;
    family->traits |= row->traits;
}

clqi_family clqi_family_find(const char *model_type)
{
    static const clqi_family *const tables[] = {clqi_family_facts, clqi_family_renames, clqi_tested_families};
    clqi_family family = {0};
    for (size_t i = 0; i < CLQI_COUNT(tables); i++) {
        for (const clqi_family *row = tables[i]; row->model_types; row++) {
            if (clqi_is_listed(row->model_types, model_type, strlen(model_type)))
                complete(&family, row);
        }
    }
    return family;
}

static clqi_family stated_family(const json_t *config)
{
    const char *type = json_string_value(json_object_get(config, "model_type"));
    return clqi_family_find(type ? type : "");
}

clqi_family clqi_family_of(const json_t *config)
{
    static const char *const parts[] = {"text_config", "llm_config", "language_config",
                                        "decoder",     "encoder",    "backbone_config"};
    static const char *const towers[] = {"vision_config", "audio_config"};
    clqi_family family = stated_family(config);
    const json_t *thinker = json_object_get(config, "thinker_config"), *outer = thinker ? thinker : config;
    for (size_t i = 0; i < CLQI_COUNT(parts); i++) {
        clqi_family part = stated_family(json_object_get(outer, parts[i]));
        /* The outer row knows best how the whole model's experts load. */
        part.traits &= ~(unsigned)(CLQI_TESTED | CLQI_TRANSPOSED | (family.experts ? CLQI_WANTS_STACKS : 0));
        complete(&family, &part);
    }
    for (size_t i = 0; i < CLQI_COUNT(towers); i++) {
        if (stated_family(json_object_get(outer, towers[i])).traits & CLQI_READS_WEIGHTS)
            family.traits |= CLQI_TOWER_READS_WEIGHTS;
    }
    return family;
}

bool clqi_family_transposes(const clqi_family *family, const clqi_stored_tensor *tensor)
{
    /* Other families have a c_attn too, but theirs has more rows than columns. */
    return (family->traits & CLQI_TRANSPOSED) ||
           (tensor->rank == 2 && tensor->count > 0 && tensor->shape[1] == 3 * tensor->shape[0] &&
            clqi_name_ends_with(tensor->name, ".c_attn.weight"));
}

bool clqi_family_fuses_experts(const clqi_family *family)
{
    if (family->experts)
        return family->experts == CLQI_EXPERTS_OUT_IN;
    return (family->traits & (CLQI_WANTS_STACKS | CLQI_JOINS_EXPERTS)) || !(family->traits & CLQI_TESTED);
}

const char *clqi_role_name(clqi_role role)
{
    static const char *const names[] = {
        [CLQI_ROLE_LINEAR] = "linear layer",
        [CLQI_ROLE_EMBEDDING] = "embedding",
        [CLQI_ROLE_NORM] = "norm",
        [CLQI_ROLE_SPECIAL] = "not a plain linear layer in transformers",
        [CLQI_ROLE_UNQUANTIZED] = "vLLM builds it unquantized",
        [CLQI_ROLE_DRAFT] = "multi-token prediction",
        [CLQI_ROLE_TOWER] = "vision or audio tower",
        [CLQI_ROLE_PROJECTOR] = "multimodal projector",
        [CLQI_ROLE_ROUTER] = "expert router",
        [CLQI_ROLE_HEAD] = "output head",
        [CLQI_ROLE_OUTSIDE_LAYERS] = "outside the numbered blocks",
        [CLQI_ROLE_EXPERT_STACK] = "experts stored as one tensor",
        [CLQI_ROLE_CONVOLUTION] = "convolution",
        [CLQI_ROLE_VECTOR] = "bias, norm or other vector",
        [CLQI_ROLE_OTHER] = "not a layer's weight",
    };
    return names[role];
}
