/* Every name that a loader has for each matrix, and whether a config's lists treat them all rightly. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "containers/compressed_tensors/lists.h"
#include "containers/compressed_tensors/matcher.h"
#include "model/loader_names.h"
#include "model/names.h"

typedef struct collector {
    const clqi_plan *plan;
    clqi_known_names *known;
    size_t capacity;
    clqi_names found;
} collector;

static clq_status add_name(collector *state, size_t tensor, const char *module, size_t length, bool needs_match,
                           clq_error *error)
{
    clqi_known_names *known = state->known;
    if (known->count == state->capacity) {
        const size_t capacity = 2 * state->capacity + 64;
        clqi_known_name *items = realloc(known->items, capacity * sizeof *items);
        if (!items)
            return CLQI_OUT_OF_MEMORY(error);
        known->items = items;
        state->capacity = capacity;
    }
    const clqi_format *format = state->plan->choices[tensor].format;
    char *name = NULL;
    if (asprintf(&name, "%.*s.weight", (int)length, module) < 0)
        return CLQI_OUT_OF_MEMORY(error);
    known->items[known->count++] = (clqi_known_name){
        .name = name,
        .treatment = format ? (size_t)(format - state->plan->formats) + 1 : CLQI_LEFT_ALONE,
        .needs_match = needs_match || format,
        .is_embedding = state->plan->model->infos[tensor].role == CLQI_ROLE_EMBEDDING,
    };
    return CLQ_OK;
}

static bool may_be_linear(clqi_role role)
{
    return role != CLQI_ROLE_EMBEDDING && role != CLQI_ROLE_NORM && role != CLQI_ROLE_ROUTER;
}

static clq_status add_other_names(collector *state, size_t tensor, size_t length, clq_error *error)
{
    const clqi_model *model = state->plan->model;
    const char *stored = model->table.tensors[tensor].name;

    for (clqi_loader loader = 0; loader < CLQI_LOADER_COUNT; loader++) {
        clqi_loader_names(&model->family, loader, stored, length, &state->found);
        for (size_t i = 0; i < state->found.count; i++) {
            const char *name = state->found.names[i];
            if (strlen(name) != length || memcmp(name, stored, length) != 0)
                CLQI_TRY(add_name(state, tensor, name, strlen(name), may_be_linear(model->infos[tensor].role), error));
        }
    }
    return CLQ_OK;
}

clq_status clqi_known_names_collect(const clqi_plan *plan, clqi_known_names *names, clq_error *error)
{
    const clqi_model *model = plan->model;
    *names = (clqi_known_names){0};
    collector state = {.plan = plan, .known = names};
    for (size_t i = 0; i < model->table.count; i++) {
        const char *name = model->table.tensors[i].name;
        if (clqi_role_is_matrix(model->infos[i].role))
            CLQI_TRY(add_name(&state, i, name, clqi_module_length(name), true, error));
    }
    names->stored_count = names->count;
    for (size_t i = 0; i < model->table.count; i++) {
        const char *name = model->table.tensors[i].name;
        if (clqi_role_is_matrix(model->infos[i].role))
            CLQI_TRY(add_other_names(&state, i, clqi_module_length(name), error));
        /* Some families make linear layers of what torch's MultiheadAttention saved. */
        else if ((model->family.traits & CLQI_HIDDEN_LINEARS) && clqi_name_ends_with(name, ".in_proj_weight"))
            CLQI_TRY(add_other_names(&state, i, strlen(name) - strlen("_weight"), error));
    }
    return CLQ_OK;
}

void clqi_known_names_free(clqi_known_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i].name);
    free(names->items);
}

/* One pattern serves all of a layer's experts, so the first can stand for them. */
static bool is_later_expert(const char *module)
{
    const size_t length = clqi_experts_length(module, strlen(module));
    return length && module[length + 1] >= '1' && module[length + 1] <= '9';
}

static clq_status check_name(clqi_matcher *const *matchers, size_t count, const clqi_known_name *known, bool *fits,
                             clq_error *error)
{
    char module[CLQI_LOADER_NAME_BYTES];
    (void)snprintf(module, sizeof module, "%.*s", (int)clqi_module_length(known->name), known->name);
    if (!known->needs_match || is_later_expert(module))
        return CLQ_OK;
    for (clqi_treatment treatment = CLQI_LEFT_ALONE; treatment < count && *fits; treatment++) {
        const char *entry = NULL;
        CLQI_TRY(clqi_matcher_find(matchers[treatment], module, &entry, error));
        if (treatment == CLQI_LEFT_ALONE && entry) {
            *fits = known->treatment == CLQI_LEFT_ALONE;
            break;
        }
        if (treatment != CLQI_LEFT_ALONE && !entry)
            CLQI_TRY(clqi_matcher_find(matchers[treatment], "Linear", &entry, error));
        *fits = treatment == CLQI_LEFT_ALONE || (entry != NULL) == (treatment == known->treatment);
    }
    return CLQ_OK;
}

clq_status clqi_lists_fit(const json_t *lists, const clqi_known_names *names, bool *fit, clq_error *error)
{
    const size_t count = json_array_size(lists);
    clqi_matcher **matchers = (clqi_matcher **)calloc(count + 1, sizeof(clqi_matcher *));
    if (!matchers)
        return CLQI_OUT_OF_MEMORY(error);
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < count && status == CLQ_OK; i++)
        status = clqi_matcher_create(json_array_get(lists, i), &matchers[i], error);
    *fit = true;
    for (size_t i = 0; i < names->count && *fit && status == CLQ_OK; i++)
        status = check_name(matchers, count, &names->items[i], fit, error);
    for (size_t i = 0; i < count; i++)
        clqi_matcher_destroy(matchers[i]);
    free((void *)matchers);
    return status;
}
