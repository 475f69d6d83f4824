/* config.json's quantization_config.
 *
 * Its lists are matched against the loaded model, whose names can differ from the file's: loaders add and reorder
 * prefixes. So beside each name stands a pattern of its shortest ending that fits no layer that is treated otherwise.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "containers/compressed_tensors/layout.h"
#include "containers/compressed_tensors/source.h"
#include "io/writer.h"
#include "model/names.h"

#define ANY_PREFIX "re:(.*\\.)?"

/* A treatment is LEFT_ALONE, or 1 + the index of a format. */
enum {
    LEFT_ALONE = 0,
    UNSEEN = -1,
    SEVERAL = -2,
};

typedef struct lister {
    const clqi_model *model;
    const clqi_plan *plan;
    bool is_mixed;
    json_t *endings;     /* the treatment of the names that have each ending */
    json_t *whole_names; /* the same, for names that are no more than that ending */
    json_t *lists;       /* for each treatment an ordered set, as an object's keys */
    bool failed;         /* for lack of memory */
} lister;

static size_t treatment_of(const lister *state, size_t index)
{
    const clqi_format *format = state->plan->choices[index].format;
    return format ? (size_t)(format - state->plan->formats) + 1 : LEFT_ALONE;
}

/* A loader may take any matrix for a linear layer, so the config must say if it is left alone. */
static bool is_matrix(const lister *state, size_t index)
{
    return clqi_role_is_matrix(state->model->infos[index].role);
}

static bool is_listed(const lister *state, size_t index)
{
    return is_matrix(state, index) && (state->is_mixed || treatment_of(state, index) == LEFT_ALONE);
}

static const char *bare_name(const lister *state, size_t index)
{
    return clqi_without_wrappers(state->model->table.tensors[index].name);
}

static const char *previous_part(const char *name, const char *part)
{
    const char *dot = part > name ? memrchr(name, '.', (size_t)(part - 1 - name)) : NULL;
    return dot ? dot + 1 : name;
}

/* From the part before the layer's number, or else the last two parts of the module. */
static const char *shortest_ending(const char *name, size_t length)
{
    const char *number = clqi_layer_number(name, length);
    return previous_part(name, number ? number : previous_part(name, name + length + 1));
}

static void note_treatment(json_t *seen, size_t treatment)
{
    const bool is_first = json_integer_value(seen) == UNSEEN || json_integer_value(seen) == (json_int_t)treatment;
    json_integer_set(seen, is_first ? (json_int_t)treatment : SEVERAL);
}

static bool has_only(const json_t *names, const char *name, size_t treatment)
{
    return json_integer_value(json_object_get(names, name)) == (json_int_t)treatment;
}

static void collect_endings(lister *state)
{
    const size_t count = state->model->table.count;
    for (size_t i = 0; i < count; i++) {
        if (!is_listed(state, i))
            continue;
        const char *name = bare_name(state, i);
        state->failed |= json_object_set_new_nocheck(state->whole_names, name, json_integer(UNSEEN)) != 0;
        for (const char *ending = shortest_ending(name, clqi_module_length(name)); ending;
             ending = ending > name ? previous_part(name, ending) : NULL)
            state->failed |= json_object_set_new_nocheck(state->endings, ending, json_integer(UNSEEN)) != 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_matrix(state, i))
            continue;
        note_treatment(json_object_get(state->whole_names, bare_name(state, i)), treatment_of(state, i));
        for (const char *ending = bare_name(state, i); strchr(ending, '.'); ending = strchr(ending, '.') + 1)
            note_treatment(json_object_get(state->endings, ending), treatment_of(state, i));
    }
}

static void write_escaped(clqi_writer *writer, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (strchr(".^$*+?()[]{}|\\", text[i]))
            clqi_write_text(writer, "\\");
        clqi_write_bytes(writer, &text[i], 1);
    }
}

static void add_entry(lister *state, size_t treatment, clqi_writer *writer)
{
    char *entry = NULL;
    state->failed |= clqi_writer_finish(writer, &entry, NULL, NULL) != CLQ_OK ||
                     json_object_set_new_nocheck(json_array_get(state->lists, treatment), entry, json_null());
    free(entry);
}

static void add_pattern(lister *state, size_t treatment, const char *start, const char *text, size_t length,
                        const char *end)
{
    clqi_writer writer = {0};
    clqi_write_text(&writer, start);
    /* A layer's experts are treated alike, so one pattern serves them all. */
    const size_t experts_length = clqi_experts_length(text, length);
    if (experts_length) {
        const char *rest = strchr(text + experts_length + 1, '.');
        write_escaped(&writer, text, experts_length);
        clqi_write_text(&writer, "\\.\\w+");
        length -= (size_t)(rest - text);
        text = rest;
    }
    write_escaped(&writer, text, length);
    clqi_write_text(&writer, end);
    add_entry(state, treatment, &writer);
}

static void list_layer(lister *state, size_t index)
{
    const char *stored = state->model->table.tensors[index].name, *name = bare_name(state, index);
    const size_t treatment = treatment_of(state, index), length = clqi_module_length(name);
    if (treatment == LEFT_ALONE || !clqi_experts_length(name, length)) {
        clqi_writer exact = {0};
        clqi_write_bytes(&exact, stored, clqi_module_length(stored));
        add_entry(state, treatment, &exact);
    }
    for (const char *ending = shortest_ending(name, length); length; ending = previous_part(name, ending)) {
        const size_t ending_length = length - (size_t)(ending - name);
        if (has_only(state->endings, ending, treatment))
            add_pattern(state, treatment, ANY_PREFIX, ending, ending_length, "$");
        else if (ending > name)
            continue;
        else if (has_only(state->whole_names, name, treatment))
            add_pattern(state, treatment, "re:" CLQI_WRAPPERS_EXPRESSION, name, length, "$");
        else
            add_pattern(state, treatment, "re:", stored, clqi_module_length(stored), "$");
        break;
    }
}

static bool has_quantized_inside(const lister *state, const char *module, size_t length)
{
    for (size_t i = 0; i < state->model->table.count; i++) {
        const char *name = state->model->table.tensors[i].name;
        for (const char *part = name; state->plan->choices[i].format && strchr(part, '.');
             part = strchr(part, '.') + 1) {
            if (strncmp(part, module, length) == 0 && part[length] == '.')
                return true;
        }
    }
    return false;
}

/* Loaders also rename what is inside towers and experts, so those get a pattern for the whole. */
static void list_whole_module(lister *state, const char *module, size_t length, json_t *seen)
{
    char key[256];
    if (length >= sizeof key || json_object_size(seen) >= 1000)
        return;
    (void)snprintf(key, sizeof key, "%.*s", (int)length, module);
    if (json_object_get(seen, key))
        return;
    state->failed |= json_object_set_new_nocheck(seen, key, json_null()) != 0;
    if (!has_quantized_inside(state, module, length))
        add_pattern(state, LEFT_ALONE, ANY_PREFIX, module, length, "(\\..*)?$");
}

static void list_whole_modules(lister *state)
{
    json_t *seen = json_object();
    for (size_t i = 0; i < state->model->table.count; i++) {
        const clqi_tensor_info *info = &state->model->infos[i];
        const char *name = state->model->table.tensors[i].name;
        const char *end = name + (state->plan->choices[i].is_included ? 0 : info->whole_length);
        /* Loaders rename some routers, PhiMoE's for one. */
        if (!state->plan->choices[i].format && clqi_name_ends_with(name, ".gate.weight"))
            list_whole_module(state, "router", strlen("router"), seen);
        if (end == name)
            continue;
        const char *start =
            is_matrix(state, i) ? previous_part(name, end + 1) : shortest_ending(name, info->whole_length);
        list_whole_module(state, start, (size_t)(end - start), seen);
    }
    json_decref(seen);
}

/* Heads that are tied, or that a loader adds, are linear layers that the file lacks. None is in a numbered layer. */
static void list_absent_layers(lister *state)
{
    clqi_writer writer = {0};
    bool has_quantized_head = false;
    clqi_write_text(&writer, "re:(?!(.*\\.)?\\d+\\.)");
    for (size_t i = 0; i < state->model->table.count; i++) {
        const char *name = bare_name(state, i);
        const size_t length = clqi_module_length(name);
        if (!state->plan->choices[i].format || clqi_layer_number(name, length))
            continue;
        const char *ending = shortest_ending(name, length);
        clqi_write_text(&writer, "(?!(.*\\.)?");
        write_escaped(&writer, ending, length - (size_t)(ending - name));
        clqi_write_text(&writer, "$)");
        has_quantized_head |= clqi_name_ends_with(name, "lm_head.weight");
    }
    clqi_write_text(&writer, ".+");
    if (!has_quantized_head) {
        state->failed |= json_object_set_new(json_array_get(state->lists, LEFT_ALONE), "lm_head", json_null()) != 0;
        add_pattern(state, LEFT_ALONE, ANY_PREFIX, "lm_head", strlen("lm_head"), "$");
    }
    add_entry(state, LEFT_ALONE, &writer);
}

static json_t *keys_of(json_t *set)
{
    json_t *keys = json_array();
    for (void *at = json_object_iter(set); at; at = json_object_iter_next(set, at)) {
        if (json_array_append_new(keys, json_string_nocheck(json_object_iter_key(at)))) {
            json_decref(keys);
            return NULL;
        }
    }
    return keys;
}

static json_t *describe(lister *state)
{
    collect_endings(state);
    list_absent_layers(state);
    list_whole_modules(state);
    for (size_t i = 0; i < state->model->table.count; i++) {
        if (is_listed(state, i))
            list_layer(state, i);
    }
    json_t *groups = json_object();
    const clqi_plan *plan = state->plan;
    const char *storage = "mixed-precision";
    for (size_t i = 0; i < plan->format_count; i++) {
        const size_t index = (plan->main_format + i) % plan->format_count;
        const clqi_format *format = &plan->formats[index];
        if (!format->tensor_count)
            continue;
        char name[32];
        (void)snprintf(name, sizeof name, "group_%zu", json_object_size(groups));
        json_t *targets =
            state->is_mixed ? keys_of(json_array_get(state->lists, index + 1)) : json_pack("[s]", "Linear");
        state->failed |= json_object_set_new(groups, name, clqi_format_describe(format, targets)) != 0;
        storage = state->is_mixed ? storage : clqi_storage_of(format)->format;
    }
    return json_pack("{s:s, s:s, s:s, s:o, s:o}", "quant_method", "compressed-tensors", "format", storage,
                     "quantization_status", "compressed", "config_groups", groups, "ignore",
                     keys_of(json_array_get(state->lists, LEFT_ALONE)));
}

static clq_status add_quantization(const clqi_plan *plan, json_t *config, clq_error *error)
{
    lister state = {plan->model, plan, .endings = json_object(), .whole_names = json_object(), .lists = json_array()};
    size_t groups = 0;
    for (size_t i = 0; i <= plan->format_count; i++) {
        state.failed |= json_array_append_new(state.lists, json_object()) != 0;
        groups += i < plan->format_count && plan->formats[i].tensor_count;
    }
    state.is_mixed = groups > 1;
    const bool is_set = json_object_set_new(config, "quantization_config", describe(&state)) == 0;
    json_decref(state.lists);
    json_decref(state.whole_names);
    json_decref(state.endings);
    return is_set && !state.failed ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static clq_status restate_dtype(json_t *config, clq_dtype dtype, clq_error *error)
{
    for (const char *const *key = (const char *const[]){"dtype", "torch_dtype", NULL}; *key; key++) {
        if (json_is_string(json_object_get(config, *key)) &&
            json_object_set_new(config, *key, json_string(clqi_torch_dtype_name(dtype))))
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

static clq_status add_cache_scheme(const clqi_plan *plan, json_t *quantization, clq_error *error)
{
    bool has_cache = false;
    for (size_t i = 0; i < plan->model->table.count; i++)
        has_cache |= plan->choices[i].has_cache_scale;
    if (has_cache && json_object_set_new(quantization, "kv_cache_scheme",
                                         json_pack("{s:i, s:s, s:b, s:s, s:b}", "num_bits", 8, "type", "float",
                                                   "symmetric", true, "strategy", "tensor", "dynamic", false)))
        return CLQI_OUT_OF_MEMORY(error);
    return CLQ_OK;
}

clq_status clqi_make_config(clqi_checkpoint_sink *sink, clq_dtype float_dtype, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    json_t *original = plan->model->folder.config;
    if (!original && !plan->format_count)
        return CLQ_OK;
    /* The copy is shallow: what changes below the top level changes alike for every output. */
    json_t *config = sink->config = json_object();
    if (!config || (original && json_object_update(config, original)))
        return CLQI_OUT_OF_MEMORY(error);
    json_object_del(config, "quantization_config");
    json_object_del(config, "compression_config");
    json_object_del(json_object_get(config, "text_config"), "quantization_config");
    if (float_dtype) {
        CLQI_TRY(restate_dtype(config, float_dtype, error));
        for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at))
            CLQI_TRY(restate_dtype(json_object_iter_value(at), float_dtype, error));
    }
    if (!plan->format_count)
        return CLQ_OK;
    CLQI_TRY(add_quantization(plan, config, error));
    return add_cache_scheme(plan, json_object_get(config, "quantization_config"), error);
}
