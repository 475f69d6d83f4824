/* Whether the config makes each loader expect quantized exactly the modules that are stored so. */
#include <stdio.h>
#include <string.h>

#include "containers/compressed_tensors/check/checker.h"
#include "containers/compressed_tensors/check/lists.h"
#include "model/names.h"

typedef struct coverage {
    clqi_checker *checker;
    clqi_config_lists lists;
    clqi_names names;
} coverage;

/* What one loader makes of a module. */
typedef struct outcome {
    clqi_match match;
    bool is_matched; /* transformers 5 never matches the experts that it stacks */
    char name[CLQI_LOADER_NAME_BYTES];
} outcome;

static bool is_language_head(const char *name)
{
    return clqi_name_is_among(clqi_last_part(name), (const char *const[]){"lm_head", "embed_out", NULL});
}

static const char *class_of(const clqi_module *module, clqi_role role, clqi_loader loader)
{
    if (role == CLQI_ROLE_EMBEDDING)
        return "Embedding";
    if (loader == CLQI_VLLM && is_language_head(module->name))
        return "ParallelLMHead";
    return role == CLQI_ROLE_NORM ? NULL : "Linear";
}

/* How bad it is that the config targets a matrix which is stored in floats. Names only suggest which are linear. */
static clq_severity harm_of_targeting(const clqi_module *module, clqi_role role, clqi_loader loader, bool is_by_class)
{
    const bool is_vllm = loader == CLQI_VLLM;
    switch (role) {
    case CLQI_ROLE_LINEAR:
    case CLQI_ROLE_EMBEDDING:
        return CLQ_SEVERITY_ERROR;
    case CLQI_ROLE_UNQUANTIZED:
        return is_vllm ? CLQ_SEVERITY_NONE : CLQ_SEVERITY_ERROR;
    case CLQI_ROLE_TOWER:
    case CLQI_ROLE_PROJECTOR:
        return is_vllm ? CLQ_SEVERITY_WARNING : CLQ_SEVERITY_ERROR;
    case CLQI_ROLE_HEAD:
        return is_language_head(module->name) ? CLQ_SEVERITY_ERROR : is_vllm ? CLQ_SEVERITY_NONE : CLQ_SEVERITY_WARNING;
    case CLQI_ROLE_ROUTER:
        return loader == CLQI_TRANSFORMERS_4 ? CLQ_SEVERITY_WARNING : CLQ_SEVERITY_NONE;
    case CLQI_ROLE_OUTSIDE_LAYERS:
        return is_vllm && is_by_class ? CLQ_SEVERITY_NONE : CLQ_SEVERITY_WARNING;
    default:
        return CLQ_SEVERITY_NONE;
    }
}

/* Where the loader splits the module, one misfit counts. Where its name is in doubt, one name that fits is enough. */
static clq_status match_names(coverage *state, size_t index, clqi_loader loader, clqi_loader named_by, outcome *result,
                              clq_error *error)
{
    const clqi_checker *checker = state->checker;
    const clqi_module *module = &checker->modules[index];
    const char *class_name = class_of(module, checker->model.infos[index].role, loader);
    clqi_loader_names(&checker->model.family, named_by, module->name, strlen(module->name), &state->names);
    for (size_t i = 0; i < state->names.count; i++) {
        clqi_match match;
        CLQI_TRY(clqi_config_lists_match(&state->lists, loader, state->names.names[i], class_name, &match, error));
        const bool fits = (match.group != NULL) == module->is_quantized;
        const bool has_fitted = (result->match.group != NULL) == module->is_quantized;
        if (!result->is_matched || (fits != has_fitted && fits != state->names.is_split)) {
            result->match = match;
            result->is_matched = true;
            memcpy(result->name, state->names.names[i], strlen(state->names.names[i]) + 1);
        }
    }
    return CLQ_OK;
}

static clq_status match_module(coverage *state, size_t index, clqi_loader loader, outcome *result, clq_error *error)
{
    result->match = (clqi_match){0};
    result->is_matched = false;
    CLQI_TRY(match_names(state, index, loader, loader, result, error));
    /* Outside the text model only transformers 5's names are known. Configs use them, and vLLM translates them. */
    if (loader != CLQI_TRANSFORMERS_5 && state->checker->model.infos[index].role != CLQI_ROLE_LINEAR)
        CLQI_TRY(match_names(state, index, loader, CLQI_TRANSFORMERS_5, result, error));
    return CLQ_OK;
}

static void report_misfit(const clqi_checker *checker, const clqi_module *module, const outcome *result,
                          clq_severity severity, unsigned loaders)
{
    clqi_text known_as = {0};
    if (strcmp(result->name, module->name) != 0)
        clqi_text_append(&known_as, " under its loaded name '%s'", result->name);
    if (!module->is_quantized)
        clqi_found(checker->findings, (clqi_rule){"not-quantized", severity}, loaders, module->name,
                   "it is stored in floats, but the target '%s' matches it%s and `ignore` does not",
                   result->match.entry, known_as.chars);
    else if (result->match.entry)
        clqi_found(checker->findings, CLQI_ERROR_RULE("not-targeted"), loaders, module->name,
                   "it is stored quantized, but '%s' matches it%s and leaves it in floats", result->match.entry,
                   known_as.chars);
    else
        clqi_found(checker->findings, CLQI_ERROR_RULE("not-targeted"), loaders, module->name,
                   "it is stored quantized, but no target matches it%s%s", known_as.chars,
                   is_language_head(module->name) ? "; in vLLM a head is no Linear, so `targets` must name it" : "");
}

static clq_status check_module(coverage *state, size_t index, clq_error *error)
{
    clqi_module *module = &state->checker->modules[index];
    const clqi_role role = state->checker->model.infos[index].role;
    outcome results[CLQI_LOADER_COUNT];
    clq_severity harms[CLQI_LOADER_COUNT];
    for (clqi_loader loader = 0; loader < CLQI_LOADER_COUNT; loader++) {
        CLQI_TRY(match_module(state, index, loader, &results[loader], error));
        const clqi_match *match = &results[loader].match;
        if (module->is_quantized)
            harms[loader] = results[loader].is_matched && !match->group ? CLQ_SEVERITY_ERROR : CLQ_SEVERITY_NONE;
        else if (match->group && match->group->packing != CLQI_PACKING_UNKNOWN)
            harms[loader] = harm_of_targeting(module, role, loader, match->is_by_class);
        else
            harms[loader] = CLQ_SEVERITY_NONE;
        if (module->is_quantized && match->group)
            module->group = match->group;
    }
    if (!results[CLQI_TRANSFORMERS_5].is_matched)
        results[CLQI_TRANSFORMERS_5].match.group = module->group;
    /* Loaders that make the same of it share one finding. */
    for (unsigned first = 0, done = 0; first < CLQI_LOADER_COUNT; first++) {
        const clqi_group *group = results[first].match.group;
        unsigned alike = 0;
        for (unsigned other = first; other < CLQI_LOADER_COUNT; other++)
            alike |= (unsigned)(results[other].match.group == group && harms[other] == harms[first]) << other;
        alike &= ~done;
        done |= alike;
        if (alike && harms[first])
            report_misfit(state->checker, module, &results[first], harms[first], alike);
        else if (alike && group && module->is_quantized)
            clqi_check_module_parts(state->checker, module, group, alike);
    }
    return CLQ_OK;
}

/* vLLM asks the config about a layer's first expert, however the experts are stored. */
static clq_status check_stack(coverage *state, const clqi_module *stack, clq_error *error)
{
    char name[CLQI_LOADER_NAME_BYTES];
    const char *matrices = state->checker->model.family.expert_matrices;
    const char *down = matrices ? strrchr(matrices, ' ') + 1 : "down_proj";
    (void)snprintf(name, sizeof name, "%.*s0.%s", (int)(clqi_last_part(stack->name) - stack->name), stack->name, down);
    clqi_match match;
    CLQI_TRY(clqi_config_lists_match(&state->lists, CLQI_VLLM, name, "Linear", &match, error));
    if (match.group && !stack->is_quantized && clqi_name_ends_with(stack->name, ".experts.down_proj"))
        clqi_found(state->checker->findings, CLQI_ERROR_RULE("not-quantized"), CLQI_IN_VLLM, stack->name,
                   "these experts are stored in floats, but the target '%s' matches '%s' and `ignore` does not",
                   match.entry, name);
    return CLQ_OK;
}

/* A head that is tied to the embedding is in the loaded model, but not in the file. */
static clq_status check_tied_head(coverage *state, clq_error *error)
{
    const clqi_checker *checker = state->checker;
    const json_t *architectures = json_object_get(checker->names.folder->config, "architectures");
    const char *architecture = json_string_value(json_array_get(architectures, 0));
    clqi_match match;
    CLQI_TRY(clqi_config_lists_match(&state->lists, CLQI_TRANSFORMERS_5, "lm_head", "Linear", &match, error));
    for (size_t i = 0; i < checker->module_count; i++) {
        if (checker->model.infos[i].role == CLQI_ROLE_HEAD)
            return CLQ_OK;
    }
    if (match.group && architecture && clqi_name_ends_with(architecture, "ForCausalLM"))
        clqi_found(checker->findings, CLQI_ERROR_RULE("not-quantized"), CLQI_IN_TRANSFORMERS, "lm_head",
                   "it is tied to the embedding, but the target '%s' matches it and `ignore` does not", match.entry);
    return CLQ_OK;
}

static clq_status check_all(coverage *state, clq_error *error)
{
    clqi_checker *checker = state->checker;
    CLQI_TRY(clqi_config_lists_open(&checker->groups, &state->lists, error));
    for (size_t i = 0; i < checker->module_count; i++) {
        const clqi_role role = checker->model.infos[i].role;
        if (clqi_role_is_matrix(role))
            CLQI_TRY(check_module(state, i, error));
        else if (role == CLQI_ROLE_EXPERT_STACK)
            CLQI_TRY(check_stack(state, &checker->modules[i], error));
    }
    CLQI_TRY(check_tied_head(state, error));
    /* Loaders rename some routers to this, so a config may well list it. */
    clqi_match unused;
    CLQI_TRY(clqi_config_lists_match(&state->lists, CLQI_VLLM, "router", NULL, &unused, error));
    return clqi_config_lists_report_unused(&state->lists, checker->findings, error);
}

clq_status clqi_check_coverage(clqi_checker *checker, clq_error *error)
{
    coverage state = {.checker = checker};
    clq_error cause = {0};
    const clq_status status = check_all(&state, &cause);
    clqi_config_lists_close(&state.lists);
    if (status == CLQ_OUT_OF_MEMORY)
        return CLQI_OUT_OF_MEMORY(error);
    if (status != CLQ_OK) {
        clqi_found(checker->findings, CLQI_ERROR_RULE("config"), CLQI_IN_ALL, NULL, "%s", cause.message);
        checker->groups.is_readable = false;
    }
    return CLQ_OK;
}
