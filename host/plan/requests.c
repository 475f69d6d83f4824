#include "plan/requests.h"

#include <string.h>

#include "model/embeddings.h"
#include "model/names.h"
#include "model/pattern.h"

static const char ignored[] = "ignored on request";

typedef struct matcher {
    const clqi_model *model;
    const clqi_container *container;
    clqi_pattern_list ignore, include, overrides;
    const char *refused_include;
    bool wants_embeddings, has_embeddings_scheme, wants_head;
} matcher;

/* In a list of "PATTERN=SCHEME", which the caller has checked, the pattern ends at the last sign. */
static clq_status compile(const char *const *texts, bool has_schemes, clqi_pattern_list *list, clq_error *error)
{
    for (; texts && *texts; texts++)
        CLQI_TRY(clqi_pattern_list_add(list, *texts, (size_t)(strrchr(*texts, has_schemes ? '=' : 0) - *texts), error));
    return CLQ_OK;
}

/* The first pattern that matches the tensor, its module or the name it has in the file; SIZE_MAX if none does. All are
 * tried, so that each knows whether it was of use. */
static clq_status first_match(const clqi_model *model, const clqi_pattern_list *list, size_t index, size_t *first,
                              clq_error *error)
{
    *first = SIZE_MAX;
    const char *name = model->table.tensors[index].name, *stored = model->infos[index].stored_name;
    const size_t module_length = clqi_module_length(name);
    for (size_t i = list->count; i-- > 0;) {
        bool matches = false;
        CLQI_TRY(clqi_pattern_match(list->patterns[i], name, strlen(name), &matches, error));
        if (!matches && module_length)
            CLQI_TRY(clqi_pattern_match(list->patterns[i], name, module_length, &matches, error));
        if (!matches && strcmp(stored, name) != 0)
            CLQI_TRY(clqi_pattern_match(list->patterns[i], stored, strlen(stored), &matches, error));
        if (matches)
            *first = i;
    }
    return CLQ_OK;
}

/* The reasons that no pattern overrides. */
static const char *why_always_kept(const matcher *state, size_t index)
{
    const clqi_tensor_info *info = &state->model->infos[index];
    const char *reason = info->role == CLQI_ROLE_NORM || info->role == CLQI_ROLE_SPECIAL ||
                                 (info->role == CLQI_ROLE_EMBEDDING && !state->wants_embeddings)
                             ? clqi_role_name(info->role)
                             : state->container->why_kept(state->model, index);
    if (reason)
        return reason;
    if (state->model->table.tensors[index].count == 0)
        return "empty";
    return info->dtype ? NULL : "not f32, f16 or bf16";
}

static clq_status match(matcher *state, size_t index, clqi_request *request, clq_error *error)
{
    const clqi_role role = state->model->infos[index].role;
    size_t ignore = 0, include = 0;
    CLQI_TRY(first_match(state->model, &state->ignore, index, &ignore, error));
    *request = (clqi_request){.why_kept = clqi_role_name(role), .override = CLQI_NO_OVERRIDE};
    if (ignore != SIZE_MAX && (clqi_role_is_matrix(role) || role == CLQI_ROLE_EXPERT_STACK))
        request->why_kept = ignored;
    if (!clqi_role_is_matrix(role))
        return CLQ_OK;
    CLQI_TRY(first_match(state->model, &state->include, index, &include, error));
    if (ignore != SIZE_MAX)
        return CLQ_OK;
    const char *reason = why_always_kept(state, index);
    request->is_included = include != SIZE_MAX;
    if (reason && request->is_included && !state->refused_include)
        state->refused_include = state->model->table.tensors[index].name;
    const bool follows_embeddings = role == CLQI_ROLE_EMBEDDING || clqi_is_untied_head(state->model, index);
    if (reason || request->is_included || role == CLQI_ROLE_LINEAR || follows_embeddings ||
        (state->wants_head && strcmp(state->model->table.tensors[index].name, CLQI_HEAD_NAME) == 0))
        request->why_kept = reason;
    if (!request->why_kept && role != CLQI_ROLE_EMBEDDING)
        CLQI_TRY(first_match(state->model, &state->overrides, index, &request->override, error));
    if (!request->why_kept && follows_embeddings && request->override == CLQI_NO_OVERRIDE &&
        state->has_embeddings_scheme)
        request->override = state->overrides.count;
    return CLQ_OK;
}

static void warn_of_embeddings(const clqi_model *model, const clqi_request *requests, const clqi_notifier *notifier)
{
    for (size_t i = 0; i < model->table.count; i++) {
        if (!clqi_is_token_table(model, i))
            continue;
        if (requests[i].why_kept)
            clqi_warn(notifier, "%s is left alone despite --embeddings: %s", model->table.tensors[i].name,
                      requests[i].why_kept);
        return;
    }
    clqi_warn(notifier, "--embeddings changes nothing, since the model has no single table of token embeddings");
}

static void warn_of_unused(const clqi_notifier *notifier, const clqi_pattern_list *list, const char *complaint)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!clqi_pattern_was_used(list->patterns[i]))
            clqi_warn(notifier, "the pattern '%s' %s", clqi_pattern_text(list->patterns[i]), complaint);
    }
}

static void warn_of_expert_stacks(const clqi_model *model, const clqi_request *requests, const clqi_notifier *notifier)
{
    const char *first = NULL;
    uint64_t bytes = 0;
    for (size_t i = 0; i < model->table.count; i++) {
        if (model->infos[i].role != CLQI_ROLE_EXPERT_STACK || requests[i].why_kept == ignored)
            continue;
        first = first ? first : model->table.tensors[i].name;
        bytes += model->table.tensors[i].bytes;
    }
    if (first && (model->family.traits & CLQI_WANTS_STACKS))
        clqi_warn(notifier,
                  "%llu bytes of experts are copied, not quantized: transformers loads those of a %s model only as one "
                  "unquantized tensor (%s)",
                  (unsigned long long)bytes, model->type, first);
    else if (first)
        clqi_warn(notifier,
                  "%llu bytes of experts are copied, not quantized: they are stored as one tensor (%s), whose axis "
                  "order is not known for the model type '%s'",
                  (unsigned long long)bytes, first, model->type);
}

static clq_status match_all(matcher *state, const clq_checkpoint_options *options, const clqi_notifier *notifier,
                            clqi_request *requests, clq_error *error)
{
    CLQI_TRY(compile(options->ignore, false, &state->ignore, error));
    CLQI_TRY(compile(options->include, false, &state->include, error));
    CLQI_TRY(compile(options->layer_schemes, true, &state->overrides, error));
    for (size_t i = 0; i < state->model->table.count; i++)
        CLQI_TRY(match(state, i, &requests[i], error));
    warn_of_unused(notifier, &state->ignore, "to ignore matches nothing");
    warn_of_unused(notifier, &state->include, "to include matches no weight matrix");
    warn_of_unused(notifier, &state->overrides, "for a scheme matches no layer that is quantized");
    warn_of_expert_stacks(state->model, requests, notifier);
    if (state->has_embeddings_scheme)
        warn_of_embeddings(state->model, requests, notifier);
    if (state->refused_include)
        clqi_warn(
            notifier,
            "%s is left alone although it is included: embeddings, tied heads and the like would load as garbage. "
            "For the token embeddings, use --embeddings",
            state->refused_include);
    return CLQ_OK;
}

bool clqi_leaves_embeddings_free(const clq_checkpoint_options *options)
{
    return options->sizes && options->embeddings && strcmp(options->embeddings, CLQI_FREE_EMBEDDINGS) == 0;
}

clq_status clqi_requests_match(const clqi_model *model, const clqi_container *container,
                               const clq_checkpoint_options *options, const clqi_notifier *notifier,
                               clqi_request *requests, clq_error *error)
{
    /* Activations are quantized only where the caller expects it, and a table has no range for the head. */
    const bool is_weight_only = options->activations <= CLQ_ACTIVATIONS_NONE;
    matcher state = {.model = model,
                     .container = container,
                     .wants_embeddings = options->embeddings != NULL,
                     .has_embeddings_scheme = options->embeddings && !clqi_leaves_embeddings_free(options),
                     .wants_head = options->sizes && is_weight_only && !clqi_model_shares_token_table(model)};
    const clq_status status = match_all(&state, options, notifier, requests, error);
    clqi_pattern_list_free(&state.ignore);
    clqi_pattern_list_free(&state.include);
    clqi_pattern_list_free(&state.overrides);
    return status;
}
