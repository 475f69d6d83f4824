/* Which format each tensor gets in one output. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "model/names.h"
#include "plan/requests.h"

enum {
    NAMES_IN_A_WARNING = 6,
    SMALLEST_FREE_GROUP = 32,
};

/* What a set of peers settles on. It is stored at the first of them. */
typedef struct agreement {
    size_t override;
    bool is_kept;
} agreement;

typedef struct selector {
    clqi_plan *plan;
    const clqi_container *container;
    const clqi_notifier *notifier;
    agreement *agreements;
} selector;

typedef struct name_list {
    clqi_text text;
    size_t count;
} name_list;

static void note_name(name_list *list, const clqi_plan *plan, size_t tensor)
{
    const char *name = plan->model->table.tensors[tensor].name;
    if (list->count++ < NAMES_IN_A_WARNING)
        clqi_text_append(&list->text, "%s%.*s", list->count > 1 ? ", " : "", (int)clqi_module_length(name), name);
}

static void warn_of(const selector *state, name_list *list, const char *what)
{
    const char *label = state->plan->label;
    if (list->count > NAMES_IN_A_WARNING)
        clqi_text_append(&list->text, " and %zu more", list->count - NAMES_IN_A_WARNING);
    if (list->count)
        clqi_warn(state->notifier, "%s%s%s: %s", label ? label : "", label ? ": " : "", what, list->text.chars);
}

static agreement *agreement_of(const selector *state, size_t tensor)
{
    return &state->agreements[state->plan->model->infos[tensor].first_peer];
}

static void assign_formats(const selector *state, const clqi_request *requests, const size_t *override_formats)
{
    clqi_plan *plan = state->plan;
    for (size_t i = 0; i < plan->model->table.count; i++) {
        state->agreements[i].override = CLQI_NO_OVERRIDE;
        agreement *shared = agreement_of(state, i);
        shared->override = clqi_min(shared->override, requests[i].override);
        shared->is_kept |= requests[i].why_kept != NULL;
    }
    name_list moved = {0};
    for (size_t i = 0; i < plan->model->table.count; i++) {
        plan->choices[i].why_kept = requests[i].why_kept;
        plan->choices[i].is_included = requests[i].is_included;
        if (requests[i].why_kept)
            continue;
        const size_t shared = agreement_of(state, i)->override, own = requests[i].override;
        const size_t format = shared == CLQI_NO_OVERRIDE ? plan->main_format : override_formats[shared];
        if (format != (own == CLQI_NO_OVERRIDE ? plan->main_format : override_formats[own]))
            note_name(&moved, plan, i);
        plan->choices[i].format = &plan->formats[format];
        plan->choices[i].is_fixed = shared != CLQI_NO_OVERRIDE;
    }
    warn_of(state, &moved, "these take the scheme of a layer that runtimes fuse them with");
}

/* A tensor that even the smallest group does not fit is kept whatever is chosen, so it has no say. */
static void choose_group_size(const selector *state, clqi_format *format)
{
    const clqi_model *model = state->plan->model;
    clqi_format smallest = *format;
    smallest.options.group_size = SMALLEST_FREE_GROUP;
    for (size_t i = 0; i < model->table.count; i++) {
        if (state->plan->choices[i].format != format || agreement_of(state, i)->is_kept ||
            state->container->misfit(model, i, &smallest))
            continue;
        while (state->container->misfit(model, i, format))
            format->options.group_size /= 2;
    }
}

static void keep_misfits(const selector *state)
{
    clqi_plan *plan = state->plan;
    name_list misfits = {0}, others = {0}, peers = {0};
    clqi_text other_reason = {0};
    for (size_t i = 0; i < plan->model->table.count; i++) {
        clqi_choice *choice = &plan->choices[i];
        if (!choice->format)
            continue;
        choice->why_kept = state->container->misfit(plan->model, i, choice->format);
        if (choice->why_kept) {
            choice->format = NULL;
            agreement_of(state, i)->is_kept = true;
            const bool is_usual = strcmp(choice->why_kept, CLQI_NOT_DIVISIBLE) == 0;
            if (!is_usual && !others.count)
                clqi_text_append(&other_reason, "left alone, because %s", choice->why_kept);
            note_name(is_usual ? &misfits : &others, plan, i);
        }
    }
    for (size_t i = 0; i < plan->model->table.count; i++) {
        clqi_choice *choice = &plan->choices[i];
        if (choice->format && agreement_of(state, i)->is_kept) {
            choice->format = NULL;
            choice->why_kept = "runtimes fuse it with a layer that is left alone";
            note_name(&peers, plan, i);
        }
        if (choice->format)
            plan->formats[choice->format - plan->formats].tensor_count++;
    }
    warn_of(state, &misfits, "left alone, because the scheme's blocks do not divide their shape");
    warn_of(state, &others, other_reason.chars);
    warn_of(state, &peers, "left alone, because runtimes fuse them with a layer that is");
}

static clq_status check_some_quantized(const clqi_plan *plan, clq_error *error)
{
    const clqi_tensor_table *table = &plan->model->table;
    size_t example = CLQI_NO_TENSOR;
    uint64_t best_score = 0;
    for (size_t i = 0; i < table->count; i++) {
        const clqi_stored_tensor *tensor = &table->tensors[i];
        if (plan->choices[i].format)
            return CLQ_OK;
        /* The best example is a matrix that the user expected to be quantized. */
        const bool is_in_layer = tensor->rank == 2 && clqi_layer_number(tensor->name, strlen(tensor->name));
        const uint64_t score = is_in_layer ? tensor->bytes | (uint64_t)1 << 63 : tensor->bytes;
        if (example == CLQI_NO_TENSOR || score > best_score) {
            example = i;
            best_score = score;
        }
    }
    clqi_text text = {0};
    if (example != CLQI_NO_TENSOR) {
        clqi_text_append(&text, ": %s ", table->tensors[example].name);
        clqi_text_append_list(&text, table->tensors[example].shape, table->tensors[example].rank);
        clqi_text_append(&text, ", for one, is left alone (%s). `cast` quantizes any tensor",
                         plan->choices[example].why_kept);
    }
    return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: nothing would be quantized to %s%s", plan->model->path, plan->name,
                     text.chars);
}

clq_status clqi_plan_select(clqi_plan *plan, const clqi_container *container, const clqi_request *requests,
                            const size_t *override_formats, const clqi_notifier *notifier, clq_error *error)
{
    const selector state = {plan, container, notifier, calloc(plan->model->table.count + 1, sizeof(agreement))};
    if (!state.agreements)
        return CLQI_OUT_OF_MEMORY(error);
    assign_formats(&state, requests, override_formats);
    for (size_t i = 0; i < plan->format_count; i++) {
        if (plan->formats[i].has_free_group_size)
            choose_group_size(&state, &plan->formats[i]);
    }
    keep_misfits(&state);
    free(state.agreements);
    return check_some_quantized(plan, error);
}

clq_status clqi_plan_add_cache_scales(clqi_plan *plan, clq_error *error)
{
    const clqi_model *model = plan->model;
    bool has_any = false;
    for (size_t i = 0; i < model->table.count; i++) {
        const char *name = model->table.tensors[i].name;
        plan->choices[i].has_cache_scale =
            model->infos[i].role == CLQI_ROLE_LINEAR &&
            (clqi_name_ends_with(name, ".k_proj.weight") || clqi_name_ends_with(name, ".v_proj.weight"));
        has_any |= plan->choices[i].has_cache_scale;
    }
    if (!has_any)
        return CLQI_FAIL(
            error, CLQ_UNSUPPORTED,
            "%s: scales for an FP8 KV cache need attention layers with a k_proj and a v_proj, and it has none",
            model->path);
    return CLQ_OK;
}

clq_status clqi_plan_check_activations(const clqi_plan *plan, const char *origin, clq_error *error)
{
    name_list missing = {0};
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const clqi_choice *choice = &plan->choices[i];
        if ((choice->format && choice->format->activations == CLQ_ACTIVATIONS_STATIC && choice->input_amax < 0) ||
            (choice->has_cache_scale && choice->cache_amax < 0))
            note_name(&missing, plan, i);
    }
    if (missing.count)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it has no range for %zu of the layers: %s%s", origin, missing.count,
                         missing.text.chars, missing.count > NAMES_IN_A_WARNING ? " and more" : "");
    return CLQ_OK;
}
