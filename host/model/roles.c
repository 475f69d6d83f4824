/* What each tensor does in the model, and which tensors belong together. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/limits.h"
#include "model/model.h"
#include "model/names.h"
#include "model/pattern.h"

typedef struct classifier {
    clqi_model *model;
    const clqi_role_rule *rules;
    clqi_pattern_list patterns; /* of those rules */
    json_t *first_experts;      /* by the name of their layer */
    json_t *latest_fused;       /* by their parent and set */
} classifier;

/* A rule that matches a module before the layers' numbers begin holds for all that is in that module. */
static clq_status find_tower(clqi_pattern *rule, const char *name, clqi_tensor_info *info, clq_error *error)
{
    const char *number = clqi_layer_number(name, clqi_module_length(name));
    for (const char *dot = strchr(name, '.'); number && dot < number && !info->whole_length;
         dot = strchr(dot + 1, '.')) {
        bool matches = false;
        CLQI_TRY(clqi_pattern_match(rule, name, (size_t)(dot - name), &matches, error));
        info->whole_length = matches ? (size_t)(dot - name) : 0;
    }
    return CLQ_OK;
}

static clq_status classify_matrix(const classifier *state, const char *name, clqi_tensor_info *info, clq_error *error)
{
    const size_t length = clqi_module_length(name);
    for (size_t i = 0; i < state->patterns.count; i++) {
        bool matches = false;
        CLQI_TRY(clqi_pattern_match(state->patterns.patterns[i], name, length, &matches, error));
        if (!matches)
            continue;
        info->role = state->rules[i].role;
        const bool is_linear = info->role != CLQI_ROLE_EMBEDDING && info->role != CLQI_ROLE_NORM;
        return is_linear && info->dtype ? find_tower(state->patterns.patterns[i], name, info, error) : CLQ_OK;
    }
    const char *tower = state->model->family->tower, *bare = clqi_without_wrappers(name);
    info->role = clqi_layer_number(name, length) ? CLQI_ROLE_LINEAR : CLQI_ROLE_OUTSIDE_LAYERS;
    if (tower && strncmp(bare, tower, strlen(tower)) == 0 && bare[strlen(tower)] == '.') {
        info->role = CLQI_ROLE_TOWER;
        info->whole_length = (size_t)(bare - name) + strlen(tower);
    }
    return CLQ_OK;
}

static void classify_other(const clqi_stored_tensor *tensor, clqi_tensor_info *info)
{
    const char *experts = strstr(tensor->name, "experts.");
    const bool is_large = tensor->rank == 3 || (tensor->rank == 2 && !strstr(tensor->name, "bias"));
    if (is_large && (experts || (tensor->rank == 3 && strstr(tensor->name, "moe")))) {
        const char *end = experts ? experts + strlen("experts") : strrchr(tensor->name, '.');
        info->role = CLQI_ROLE_EXPERT_STACK;
        info->whole_length = end ? (size_t)(end - tensor->name) : strlen(tensor->name);
    } else if (tensor->rank > 2 && clqi_module_length(tensor->name)) {
        info->role = CLQI_ROLE_CONVOLUTION;
    } else {
        info->role = tensor->rank < 2 ? CLQI_ROLE_VECTOR : CLQI_ROLE_OTHER;
    }
}

/* Gives the tensor that `map` has for the key, and makes it `index` if it had none or `replaces` is set. */
static clq_status exchange(json_t *map, const char *key, size_t index, bool replaces, size_t *found, clq_error *error)
{
    json_t *entry = json_object_get(map, key);
    *found = entry ? (size_t)json_integer_value(entry) : index;
    if (entry && replaces)
        json_integer_set(entry, (json_int_t)index);
    if (!entry && json_object_set_new_nocheck(map, key, json_integer((json_int_t)index)))
        return CLQI_OUT_OF_MEMORY(error);
    return CLQ_OK;
}

static clq_status link_peers(const classifier *state, size_t index, clq_error *error)
{
    const clqi_family *family = state->model->family;
    const char *const *set = family->fused_sets ? family->fused_sets : clqi_default_family.fused_sets;
    clqi_tensor_info *infos = state->model->infos;
    const char *name = state->model->table.tensors[index].name;
    const size_t length = clqi_module_length(name), experts_length = clqi_experts_length(name, length);
    const char *dot = memrchr(name, '.', length), *last = dot ? dot + 1 : name;
    char key[2 * CLQI_MAX_NAME_BYTES];
    (void)snprintf(key, sizeof key, " %.*s ", (int)(name + length - last), last);
    while (*set && !strstr(*set, key))
        set++;
    if (*set) {
        size_t previous = index;
        (void)snprintf(key, sizeof key, "%.*s%s", (int)(last - name), name, *set);
        CLQI_TRY(exchange(state->latest_fused, key, index, true, &previous, error));
        infos[index].first_peer = infos[index].first_fused = infos[previous].first_fused;
        if (previous != index)
            infos[previous].next_fused = index;
    }
    (void)snprintf(key, sizeof key, "%.*s", (int)experts_length, name);
    return experts_length ? exchange(state->first_experts, key, index, false, &infos[index].first_peer, error) : CLQ_OK;
}

static clq_status classify_all(classifier *state, clq_error *error)
{
    for (const clqi_role_rule *rule = state->rules; rule->pattern; rule++)
        CLQI_TRY(clqi_pattern_list_add(&state->patterns, rule->pattern, strlen(rule->pattern), error));
    for (size_t i = 0; i < state->model->table.count; i++) {
        const clqi_stored_tensor *tensor = &state->model->table.tensors[i];
        if (tensor->rank == 2 && clqi_module_length(tensor->name)) {
            CLQI_TRY(classify_matrix(state, tensor->name, &state->model->infos[i], error));
            CLQI_TRY(link_peers(state, i, error));
        } else {
            classify_other(tensor, &state->model->infos[i]);
        }
    }
    return CLQ_OK;
}

clq_status clqi_model_assign_roles(clqi_model *model, clq_error *error)
{
    classifier state = {
        .model = model,
        .rules = model->family->roles ? model->family->roles : clqi_default_family.roles,
        .first_experts = json_object(),
        .latest_fused = json_object(),
    };
    const clq_status status =
        state.first_experts && state.latest_fused ? classify_all(&state, error) : CLQI_OUT_OF_MEMORY(error);
    clqi_pattern_list_free(&state.patterns);
    json_decref(state.first_experts);
    json_decref(state.latest_fused);
    return status;
}
