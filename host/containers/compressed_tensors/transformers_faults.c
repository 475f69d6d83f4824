/* transformers 5 renames, splits and joins tensors as it reads them. Where the result is a quantized layer, it does
 * the same to each stored part, which suits only parts that have a row for each output. Where the result is not, it
 * first decodes the tensors by the experts' group: FP8 lets plain weights through, and other schemes drop them. */
#include "containers/compressed_tensors/transformers_faults.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "model/loader_names.h"
#include "model/names.h"

typedef struct review {
    const clqi_model *model;
    const json_t *config;
    const json_t *const *groups;
    const json_t *experts_group; /* as the loader picks it */
    clqi_faults *faults;
    clqi_names names;
} review;

CLQI_PRINTF(5)
static void add_fault(clqi_faults *faults, const char *rule, bool is_certain, const char *subject, const char *format,
                      ...)
{
    clqi_fault *fault = faults->items;
    while (fault < faults->items + faults->count && strcmp(fault->rule, rule) != 0)
        fault++;
    if (fault == faults->items + faults->count) {
        char message[sizeof fault->message.chars];
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        *fault = (clqi_fault){.rule = rule, .is_certain = is_certain, .subject = subject};
        clqi_text_append(&fault->message, "%s", message);
        faults->count++;
    }
    fault->count++;
}

static const json_t *weights_field(const json_t *group, const char *key)
{
    return json_object_get(json_object_get(group, "weights"), key);
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool is_float_of(const json_t *group, json_int_t bits)
{
    return is_text(weights_field(group, "type"), "float") &&
           json_integer_value(weights_field(group, "num_bits")) == bits;
}

static bool is_packed(const review *state, const json_t *group)
{
    const char *format = json_string_value(json_object_get(group, "format"));
    if (!format)
        format = json_string_value(json_object_get(state->config, "format"));
    return format && strstr(format, "pack-quantized");
}

static bool says_dequantize(const review *state)
{
    return json_is_true(json_object_get(state->config, "dequantize"));
}

static bool has_strategy(const json_t *group, const char *strategy)
{
    return is_text(weights_field(group, "strategy"), strategy);
}

bool clqi_targets_say_experts(const json_t *targets)
{
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (target && strncmp(target, "re:", strlen("re:")) == 0 && strstr(target, "experts"))
            return true;
    }
    return false;
}

static bool has_plain_target(const json_t *targets)
{
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (target && strncmp(target, "re:", strlen("re:")) != 0)
            return true;
    }
    return false;
}

static const json_t *first_group(json_t *groups, bool (*has_it)(const json_t *targets))
{
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        if (has_it(json_object_get(json_object_iter_value(at), "targets")))
            return json_object_iter_value(at);
    }
    return NULL;
}

static const json_t *experts_group_of(const json_t *config)
{
    json_t *groups = json_object_get(config, "config_groups");
    const json_t *group = first_group(groups, clqi_targets_say_experts);
    group = group ? group : first_group(groups, has_plain_target);
    return group ? group : json_object_iter_value(json_object_iter(groups));
}

bool clqi_needs_decoding_on_load(const clqi_model *model, size_t tensor, bool is_packed)
{
    if (model->infos[tensor].role == CLQI_ROLE_EMBEDDING && is_packed)
        return true;
    const unsigned reads = model->infos[tensor].role == CLQI_ROLE_TOWER ? CLQI_TOWER_READS_WEIGHTS : 0;
    return model->family.traits & (CLQI_MIXES_TYPES | (is_packed ? CLQI_READS_WEIGHTS | reads : 0));
}

static size_t count_real_groups(const json_t *config)
{
    json_t *groups = json_object_get(config, "config_groups");
    size_t count = 0;
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at))
        count += !is_text(json_array_get(json_object_get(json_object_iter_value(at), "targets"), 0), CLQI_NO_EXPERTS);
    return count;
}

static void review_setup(const review *state, size_t tensor, const json_t *group)
{
    if ((state->model->family.traits & CLQI_TAKES_NO_PACKED) && is_packed(state, group))
        add_fault(state->faults, "set-up", true, NULL,
                  "a %s model does not load in a packed scheme. Use --scheme fp8 for every layer", state->model->type);
    const bool is_alone = count_real_groups(state->config) == 1;
    if (!clqi_needs_decoding_on_load(state->model, tensor, is_packed(state, group)) ||
        (is_alone && (says_dequantize(state) || json_is_false(json_object_get(state->config, "run_compressed")))))
        return;
    if (!is_alone && state->model->infos[tensor].role == CLQI_ROLE_EMBEDDING && is_packed(state, group)) {
        const bool suits_vllm = state->model->family.traits & CLQI_VLLM_PACKS_EMBEDDING;
        add_fault(state->faults, "packed-embedding", true, state->model->table.tensors[tensor].name,
                  "packed embeddings load only if the whole model has their scheme. Use one scheme for both, %s, or "
                  "the output of clquant dequantize",
                  suits_vllm ? "vLLM" : "--embeddings int8");
        return;
    }
    add_fault(state->faults, "set-up", true, NULL,
              "a %s model in this scheme loads only if it is decoded as it is read%s", state->model->type,
              is_alone ? ". Pass quantization_config=CompressedTensorsConfig(run_compressed=False)"
                       : ", and that takes only one scheme. Use one, or load the output of clquant dequantize");
}

/* To find a layer's parts, the loader looks for the first word in a name that ends in "weight". */
static void review_name(const review *state, const char *name)
{
    const char *found = strstr(name, "weight."), *word = found;
    if (!found || !says_dequantize(state))
        return;
    while (word > name && word[-1] != '.')
        word--;
    add_fault(state->faults, "layer-name", true, name,
              "the loader decodes this model as it reads it, and then loads a layer whose name ends in \"weight\" as "
              "random numbers. Use --ignore '*%.*sweight'",
              (int)(found - word), word);
}

static bool survives_splitting(const json_t *group)
{
    return (is_float_of(group, 8) || is_float_of(group, 4) ||
            is_text(json_object_get(group, "format"), "int-quantized")) &&
           (has_strategy(group, "channel") || has_strategy(group, "group"));
}

/* Whether the tensor is the weight of a module whose name ends in the last `parts` dotted parts of `module`. */
static bool ends_like(const char *tensor, const char *module, size_t length, int parts)
{
    size_t start = length;
    while (start > 0 && (module[--start] != '.' || --parts > 0)) {
    }
    const size_t own = clqi_module_length(tensor), count = length - start;
    return own >= count && memcmp(tensor + own - count, module + start, count) == 0;
}

/* Whether the loaded model has scales under one of the names that the layer `name` is split into. */
static bool has_scales_like(const review *state, const char *name)
{
    if (says_dequantize(state))
        return false;
    for (size_t i = 0; i < state->model->table.count; i++) {
        if (!state->groups[i])
            continue;
        const char *other = state->model->table.tensors[i].name;
        bool is_alike = ends_like(other, name, clqi_module_length(name), 1);
        for (size_t part = 0; part < state->names.count; part++)
            is_alike |= ends_like(other, state->names.names[part], strlen(state->names.names[part]), 2);
        if (is_alike)
            return true;
    }
    return false;
}

static void review_split(review *state, size_t tensor, const json_t *group)
{
    const char *name = state->model->table.tensors[tensor].name;
    if (!state->model->family.renames || !strchr(state->model->family.renames, '|'))
        return;
    clqi_loader_names(&state->model->family, CLQI_TRANSFORMERS_5, name, clqi_module_length(name), &state->names);
    if (state->names.is_split && (state->model->family.traits & CLQI_SPLITS_SCALES) && !has_scales_like(state, name))
        add_fault(state->faults, "split-floats", true, name,
                  "the loader splits this layer, and fails if all of its kind are left alone or the embeddings are "
                  "packed. Avoid that, or load the output of clquant dequantize");
    const bool is_safe =
        group ? survives_splitting(group)
              : state->model->infos[tensor].role != CLQI_ROLE_LINEAR || is_float_of(state->experts_group, 8);
    if (!state->names.is_split || is_safe)
        return;
    state->faults->drops_floats |= !group;
    add_fault(state->faults, "split-layer", true, name,
              "the loader splits this layer, and cannot split it in this scheme. Use --scheme fp8 for every layer");
}

/* It knows no global scale, zero point, block or MXFP8 scale, and no integers but packed ones. */
static bool survives_fusing(const review *state, const json_t *group)
{
    if (is_float_of(group, 8))
        return has_strategy(group, "channel") || has_strategy(group, "tensor");
    return is_packed(state, group) && !has_strategy(group, "tensor_group") &&
           !json_is_false(weights_field(group, "symmetric"));
}

static void review_expert(const review *state, const char *name, const json_t *group)
{
    const json_t *taken = state->experts_group;
    /* With fp8 such a family's other conversions work too. */
    const char *scheme = state->model->family.traits & CLQI_CONVERTS_WEIGHTS ? "fp8" : "mxfp4";
    state->faults->drops_floats |= !group && !is_float_of(taken, 8);
    if (state->model->family.traits & CLQI_WANTS_STACKS)
        add_fault(state->faults, "stacked-experts", true, name,
                  "a %s model takes its experts only as one unquantized tensor, and loads these as random numbers. "
                  "Use vLLM",
                  state->model->type);
    else if (!group && !is_float_of(taken, 8))
        add_fault(state->faults, "plain-experts", true, name,
                  "experts that are left alone do not load beside this scheme. Use --scheme fp8 for every layer");
    else if (group && !survives_fusing(state, group))
        add_fault(state->faults, "fused-experts", true, name,
                  "the loader cannot read experts in this scheme: it fails, or loads wrong weights. Use another "
                  "loader, or --layer-scheme experts=%s (or fp8, weight-only int8, symmetric int4)",
                  scheme);
    else if (group && !json_equal(json_object_get(group, "weights"), json_object_get(taken, "weights")))
        add_fault(state->faults, "mixed-experts", true, name,
                  "the loader decodes all experts by the first group that says \"experts\", which is not the group of "
                  "these. Put --layer-scheme experts=%s (or another scheme) before any other layer scheme",
                  scheme);
}

static bool is_expert(const clqi_model *model, size_t tensor)
{
    const char *name = model->table.tensors[tensor].name;
    return clqi_experts_length(name, clqi_module_length(name));
}

void clqi_transformers_faults(const clqi_model *model, const json_t *config, const json_t *const *groups,
                              clqi_faults *faults)
{
    review state = {.model = model,
                    .config = config,
                    .groups = groups,
                    .experts_group = experts_group_of(config),
                    .faults = faults};
    const clqi_family *family = &model->family;
    if (family->traits & CLQI_NEVER_LOADS) {
        add_fault(faults, "family", true, NULL,
                  "the loader fails on most quantized %s models. Load the output of clquant dequantize", model->type);
        return;
    }
    faults->drops_floats = (family->traits & CLQI_CONVERTS_WEIGHTS) && !is_float_of(state.experts_group, 8);
    if (faults->drops_floats)
        add_fault(faults, "converted-weights", true, NULL,
                  "the loader joins or splits some weights of a %s model, and loses them beside this scheme. Use "
                  "--scheme fp8 for every layer",
                  model->type);
    for (size_t i = 0; i < model->table.count; i++) {
        const char *name = model->table.tensors[i].name;
        if (!clqi_role_is_matrix(model->infos[i].role) || model->infos[i].role == CLQI_ROLE_DRAFT ||
            (!groups[i] && clqi_model_restacks(model, i)))
            continue;
        if (groups[i]) {
            review_setup(&state, i, groups[i]);
            review_name(&state, name);
        }
        if (is_expert(model, i) && clqi_family_fuses_experts(family))
            review_expert(&state, name, groups[i]);
        else
            review_split(&state, i, groups[i]);
        if (groups[i] && model->infos[i].role == CLQI_ROLE_ROUTER && clqi_family_fuses_experts(family))
            add_fault(faults, "router", false, name,
                      "most routers are not linear layers, and load wrongly if they are quantized. Use --ignore %s",
                      name);
    }
}
