/* Which tensors are candidates for quantization, and which belong together. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"
#include "io/limits.h"
#include "jobs/checkpoint/job.h"
#include "jobs/checkpoint/knowledge.h"
#include "jobs/pattern.h"

typedef struct pattern_list {
    clqi_pattern **patterns;
    size_t count;
} pattern_list;

typedef struct classifier {
    clqi_job *job;
    pattern_list rules, ignore, include, overrides;
    json_t *families; /* the first tensor of each, by a key */
    json_t *fused;    /* the latest tensor of each fused set */
    const char *refused_include;
} classifier;

clq_status clqi_layer_scheme_parse(const char *text, size_t *pattern_length, size_t *scheme, clq_error *error)
{
    const char *sign = strrchr(text, '=');
    if (!sign)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a layer's scheme is given as PATTERN=SCHEME, not '%s'", text);
    *pattern_length = (size_t)(sign - text);
    return clqi_checkpoint_scheme_find(sign + 1, strlen(sign + 1), scheme, error);
}

static clq_status compile_list(const char *const *texts, bool has_schemes, pattern_list *list, clq_error *error)
{
    size_t count = 0;
    while (texts && texts[count])
        count++;
    list->patterns = (clqi_pattern **)calloc(count + 1, sizeof(clqi_pattern *));
    if (!list->patterns)
        return CLQI_OUT_OF_MEMORY(error);
    for (; list->count < count; list->count++) {
        size_t length = strlen(texts[list->count]), scheme = 0;
        if (has_schemes)
            CLQI_TRY(clqi_layer_scheme_parse(texts[list->count], &length, &scheme, error));
        CLQI_TRY(clqi_pattern_create(texts[list->count], length, &list->patterns[list->count], error));
    }
    return CLQ_OK;
}

static void free_list(const pattern_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        clqi_pattern_destroy(list->patterns[i]);
    free((void *)list->patterns);
}

/* The first of the caller's patterns that matches the tensor, its module or the name it has in the file; SIZE_MAX if
 * none does. All are tried, so that each knows whether it was of use. */
static clq_status first_match(const classifier *state, const pattern_list *list, size_t index, size_t *first,
                              clq_error *error)
{
    *first = SIZE_MAX;
    const char *name = state->job->model.table.tensors[index].name;
    const char *stored = state->job->model.sources[index].values.stored->name;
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

static clq_status find_rule(const classifier *state, const char *name, size_t length, size_t *rule, clq_error *error)
{
    bool matches = false;
    for (*rule = 0; *rule < state->rules.count; ++*rule) {
        CLQI_TRY(clqi_pattern_match(state->rules.patterns[*rule], name, length, &matches, error));
        if (matches)
            break;
    }
    return CLQ_OK;
}

/* A rule that matches a module before the numbered blocks begin holds for all that is in that module. */
static clq_status find_tower(clqi_pattern *rule, const char *name, size_t length, clqi_layer *layer, clq_error *error)
{
    const char *number = clqi_block_number(name, length);
    for (const char *dot = strchr(name, '.'); number && dot < number; dot = strchr(dot + 1, '.')) {
        bool matches = false;
        CLQI_TRY(clqi_pattern_match(rule, name, (size_t)(dot - name), &matches, error));
        if (matches) {
            layer->tower_length = (size_t)(dot - name);
            break;
        }
    }
    return CLQ_OK;
}

static void explain_other_tensor(const clqi_stored_tensor *tensor, clqi_layer *layer)
{
    const char *experts = strstr(tensor->name, "experts.");
    const bool is_large = tensor->rank == 3 || (tensor->rank == 2 && !strstr(tensor->name, "bias"));
    if (is_large && (experts || (tensor->rank == 3 && strstr(tensor->name, "moe")))) {
        layer->reason = "experts stored as one tensor";
        const char *end = experts ? experts + strlen("experts") : strrchr(tensor->name, '.');
        layer->experts_length = end ? (size_t)(end - tensor->name) : strlen(tensor->name);
    } else if (tensor->rank > 2 && clqi_module_length(tensor->name)) {
        layer->reason = "convolution";
    } else {
        layer->reason = tensor->rank < 2 ? "bias, norm or other vector" : "not a layer's weight";
    }
}

static bool has_tied_head(const clqi_model *model)
{
    const json_t *text_config = json_object_get(model->folder.config, "text_config");
    return json_is_true(json_object_get(model->folder.config, "tie_word_embeddings")) ||
           json_is_true(json_object_get(text_config, "tie_word_embeddings"));
}

static clq_status explain_matrix(classifier *state, size_t index, bool is_included, clq_error *error)
{
    const clqi_model *model = &state->job->model;
    const clqi_stored_tensor *tensor = &model->table.tensors[index];
    clqi_layer *layer = &state->job->layers[index];
    const size_t length = clqi_module_length(tensor->name);
    size_t rule = 0;
    CLQI_TRY(find_rule(state, tensor->name, length, &rule, error));
    const bool has_rule = rule < CLQI_LAYER_RULE_COUNT;
    layer->is_linear = true;
    if (has_rule && !clqi_layer_rules[rule].is_linear)
        layer->reason = clqi_layer_rules[rule].reason;
    else if (!clqi_model_exact_dtype(model, index) || tensor->count == 0)
        layer->reason = tensor->count ? "not f32, f16 or bf16" : "empty";
    else if (clqi_name_ends_with(tensor->name, "lm_head.weight") && has_tied_head(model))
        layer->reason = "output head, tied to the embedding";
    if (layer->reason && is_included && !state->refused_include)
        state->refused_include = tensor->name;
    if (layer->reason || is_included)
        return CLQ_OK;
    if (has_rule) {
        layer->reason = clqi_layer_rules[rule].reason;
        return find_tower(state->rules.patterns[rule], tensor->name, length, layer, error);
    }
    layer->tower_length = clqi_unmarked_tower_length(model->type, tensor->name);
    if (layer->tower_length)
        layer->reason = CLQI_REASON_TOWER;
    else if (!clqi_block_number(tensor->name, length))
        layer->reason = "outside the numbered blocks";
    return CLQ_OK;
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

static clq_status join_relatives(const classifier *state, size_t index, clq_error *error)
{
    clqi_layer *layers = state->job->layers;
    const char *name = state->job->model.table.tensors[index].name;
    const size_t length = clqi_module_length(name), set = clqi_fused_set(name, length);
    char key[CLQI_MAX_NAME_BYTES + 32];
    if (set) {
        const char *dot = memrchr(name, '.', length);
        size_t previous = index;
        (void)snprintf(key, sizeof key, "%.*s %zu", dot ? (int)(dot - name) : 0, name, set);
        CLQI_TRY(exchange(state->fused, key, index, true, &previous, error));
        layers[index].family = layers[index].first_fused = layers[previous].first_fused;
        if (previous != index)
            layers[previous].next_fused = index;
    }
    const size_t experts_length = clqi_experts_length(name, length);
    if (!experts_length)
        return CLQ_OK;
    (void)snprintf(key, sizeof key, "%.*s", (int)experts_length, name);
    return exchange(state->families, key, index, false, &layers[index].family, error);
}

static clq_status classify(classifier *state, size_t index, clq_error *error)
{
    const clqi_model *model = &state->job->model;
    const clqi_stored_tensor *tensor = &model->table.tensors[index];
    clqi_layer *layer = &state->job->layers[index];
    if (clqi_is_conv1d(model->type, tensor))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: GPT-2's family stores its layers transposed, as Conv1D, which the compressed-tensors "
                         "format cannot describe",
                         model->sources[index].values.shard->path);
    size_t ignored = 0, included = 0;
    CLQI_TRY(first_match(state, &state->ignore, index, &ignored, error));
    if (tensor->rank != 2 || !clqi_module_length(tensor->name)) {
        explain_other_tensor(tensor, layer);
        if (ignored != SIZE_MAX && layer->experts_length)
            layer->reason = CLQI_REASON_IGNORED;
        return CLQ_OK;
    }
    CLQI_TRY(first_match(state, &state->include, index, &included, error));
    CLQI_TRY(explain_matrix(state, index, included != SIZE_MAX && ignored == SIZE_MAX, error));
    if (ignored != SIZE_MAX)
        layer->reason = CLQI_REASON_IGNORED;
    if (!layer->reason)
        CLQI_TRY(first_match(state, &state->overrides, index, &layer->override, error));
    return join_relatives(state, index, error);
}

static void warn_of_unused(const clqi_job *job, const pattern_list *list, const char *purpose, const char *what)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!clqi_pattern_was_used(list->patterns[i]))
            clqi_warn(&job->notifier, "the pattern '%s' %s matches %s", clqi_pattern_text(list->patterns[i]), purpose,
                      what);
    }
}

static void warn_of_whole_experts(const clqi_job *job)
{
    const char *first = NULL;
    uint64_t bytes = 0;
    for (size_t i = 0; i < job->model.table.count; i++) {
        if (!job->layers[i].experts_length || strcmp(job->layers[i].reason, CLQI_REASON_IGNORED) == 0)
            continue;
        first = first ? first : job->model.table.tensors[i].name;
        bytes += job->model.table.tensors[i].bytes;
    }
    if (first)
        clqi_warn(&job->notifier,
                  "%llu bytes of experts are copied, not quantized: they are stored as one tensor (%s), whose axis "
                  "order is not known for the model type '%s'",
                  (unsigned long long)bytes, first, job->model.type);
}

static clq_status classify_all(classifier *state, clq_error *error)
{
    const clqi_job *job = state->job;
    const char *rules[CLQI_LAYER_RULE_COUNT + 1] = {0};
    for (size_t i = 0; i < CLQI_LAYER_RULE_COUNT; i++)
        rules[i] = clqi_layer_rules[i].pattern;
    CLQI_TRY(compile_list(rules, false, &state->rules, error));
    CLQI_TRY(compile_list(job->options.ignore, false, &state->ignore, error));
    CLQI_TRY(compile_list(job->options.include, false, &state->include, error));
    CLQI_TRY(compile_list(job->options.layer_schemes, true, &state->overrides, error));
    for (size_t i = 0; i < job->model.table.count; i++)
        CLQI_TRY(classify(state, i, error));
    warn_of_unused(job, &state->ignore, "to ignore", "nothing");
    warn_of_unused(job, &state->include, "to include", "no weight matrix");
    warn_of_unused(job, &state->overrides, "for a scheme", "no layer that is quantized");
    warn_of_whole_experts(job);
    if (state->refused_include)
        clqi_warn(&job->notifier,
                  "%s is left alone although it is included: embeddings, tied heads and the like would load as garbage",
                  state->refused_include);
    return CLQ_OK;
}

clq_status clqi_job_classify(clqi_job *job, clq_error *error)
{
    classifier state = {.job = job, .families = json_object(), .fused = json_object()};
    const clq_status status = state.families && state.fused ? classify_all(&state, error) : CLQI_OUT_OF_MEMORY(error);
    free_list(&state.rules);
    free_list(&state.ignore);
    free_list(&state.include);
    free_list(&state.overrides);
    json_decref(state.families);
    json_decref(state.fused);
    return status;
}
