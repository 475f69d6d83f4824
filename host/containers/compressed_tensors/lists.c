/* Loaders match the lists against the loaded model, whose names can differ from the file's. So beside each name stands
 * a pattern of its shortest ending that fits no module that is treated otherwise. The lists are made from the file's
 * names first. If they then mistreat any name that a loader has, they are made again from all of those names. */
#include "containers/compressed_tensors/lists.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/writer.h"
#include "model/names.h"

#define ANY_PREFIX "re:(.*\\.)?"

enum {
    UNSEEN = -1,
    SEVERAL = -2,
};

typedef struct lister {
    const clqi_plan *plan;
    const clqi_known_name *names;
    size_t count;
    bool has_loaders_names; /* and then their prefixes tell names apart too */
    bool names_targets;     /* or else the one group takes the class Linear */
    json_t *endings;        /* the treatment of the names that have each ending */
    json_t *whole_names;    /* the same, for names that are no more than that ending */
    json_t *sets;           /* for each treatment an ordered set, as an object's keys */
    bool failed;            /* for lack of memory */
} lister;

/* vLLM's class for a language model's head is not a Linear. */
static bool is_language_head(const char *name)
{
    const size_t length = clqi_module_length(name);
    const char *dot = memrchr(name, '.', length), *last = dot ? dot + 1 : name;
    return !clqi_layer_number(name, length) &&
           clqi_is_listed("lm_head embed_out head output output_layer proj_out", last, length - (size_t)(last - name));
}

/* A loader may take any matrix for a linear layer, so the config must say if it is left alone. */
static bool is_listed(const lister *state, const clqi_known_name *known)
{
    return known->needs_match && (state->names_targets || known->treatment == CLQI_LEFT_ALONE || known->is_embedding ||
                                  is_language_head(known->name));
}

static const char *telling_name(const lister *state, const clqi_known_name *known)
{
    return state->has_loaders_names ? known->name : clqi_without_wrappers(known->name);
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

/* Loaders move the token table into wrappers of many names, so its own name must be enough where it can be. */
static const char *first_ending(const clqi_known_name *known, const char *name)
{
    const size_t length = clqi_module_length(name);
    return known->is_embedding && known->treatment != CLQI_LEFT_ALONE ? previous_part(name, name + length + 1)
                                                                      : shortest_ending(name, length);
}

static void note_treatment(json_t *seen, clqi_treatment treatment)
{
    const bool is_first = json_integer_value(seen) == UNSEEN || json_integer_value(seen) == (json_int_t)treatment;
    json_integer_set(seen, is_first ? (json_int_t)treatment : SEVERAL);
}

static bool has_only(const json_t *names, const char *name, clqi_treatment treatment)
{
    return json_integer_value(json_object_get(names, name)) == (json_int_t)treatment;
}

static void collect_endings(lister *state)
{
    for (const clqi_known_name *known = state->names; known < state->names + state->count; known++) {
        if (!is_listed(state, known))
            continue;
        const char *name = telling_name(state, known);
        state->failed |= json_object_set_new_nocheck(state->whole_names, name, json_integer(UNSEEN)) != 0;
        for (const char *ending = first_ending(known, name); ending;
             ending = ending > name ? previous_part(name, ending) : NULL)
            state->failed |= json_object_set_new_nocheck(state->endings, ending, json_integer(UNSEEN)) != 0;
    }
    for (const clqi_known_name *known = state->names; known < state->names + state->count; known++) {
        const char *name = telling_name(state, known);
        note_treatment(json_object_get(state->whole_names, name), known->treatment);
        for (const char *ending = name; strchr(ending, '.'); ending = strchr(ending, '.') + 1)
            note_treatment(json_object_get(state->endings, ending), known->treatment);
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

static void add_entry(lister *state, clqi_treatment treatment, clqi_writer *writer)
{
    char *entry = NULL;
    state->failed |= clqi_writer_finish(writer, &entry, NULL, NULL) != CLQ_OK ||
                     json_object_set_new_nocheck(json_array_get(state->sets, treatment), entry, json_null());
    free(entry);
}

static void add_name(lister *state, clqi_treatment treatment, const char *name, size_t length)
{
    clqi_writer writer = {0};
    clqi_write_bytes(&writer, name, length);
    add_entry(state, treatment, &writer);
}

static void add_pattern(lister *state, clqi_treatment treatment, const char *start, const char *text, size_t length,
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

static void list_module(lister *state, const clqi_known_name *known)
{
    const char *name = telling_name(state, known);
    const size_t length = clqi_module_length(name), whole_length = clqi_module_length(known->name);
    if (known->treatment == CLQI_LEFT_ALONE || !clqi_experts_length(name, length))
        add_name(state, known->treatment, known->name, whole_length);
    /* In some families vLLM knows the embedding by its class alone. */
    if (known->is_embedding && known->treatment != CLQI_LEFT_ALONE &&
        (state->plan->model->family.traits & CLQI_VLLM_HIDES_EMBEDDING))
        add_name(state, known->treatment, CLQI_VLLM_EMBEDDING_CLASS, strlen(CLQI_VLLM_EMBEDDING_CLASS));
    for (const char *ending = first_ending(known, name); length; ending = previous_part(name, ending)) {
        const size_t ending_length = length - (size_t)(ending - name);
        if (has_only(state->endings, ending, known->treatment))
            add_pattern(state, known->treatment, ANY_PREFIX, ending, ending_length, "$");
        else if (ending > name)
            continue;
        else if (!state->has_loaders_names && has_only(state->whole_names, name, known->treatment))
            add_pattern(state, known->treatment, "re:" CLQI_WRAPPERS_EXPRESSION, name, length, "$");
        else
            add_pattern(state, known->treatment, "re:", known->name, whole_length, "$");
        break;
    }
}

static bool has_quantized_inside(const lister *state, const char *module, size_t length)
{
    for (const clqi_known_name *known = state->names; known < state->names + state->count; known++) {
        for (const char *part = known->name; known->treatment != CLQI_LEFT_ALONE && strchr(part, '.');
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
        add_pattern(state, CLQI_LEFT_ALONE, ANY_PREFIX, module, length, "(\\..*)?$");
}

static void list_whole_modules(lister *state)
{
    const clqi_model *model = state->plan->model;
    json_t *seen = json_object();
    for (size_t i = 0; i < model->table.count; i++) {
        const clqi_tensor_info *info = &model->infos[i];
        const char *name = model->table.tensors[i].name;
        const char *end = name + (state->plan->choices[i].is_included ? 0 : info->whole_length);
        /* Loaders rename some routers, PhiMoE's for one. */
        if (!state->plan->choices[i].format && clqi_name_ends_with(name, ".gate.weight"))
            list_whole_module(state, "router", strlen("router"), seen);
        if (end == name)
            continue;
        const bool is_in_layer = !clqi_role_is_matrix(info->role) || clqi_layer_number(name, info->whole_length + 1);
        const char *start = is_in_layer ? shortest_ending(name, info->whole_length + clqi_role_is_matrix(info->role))
                                        : previous_part(name, end + 1);
        list_whole_module(state, start, (size_t)(end - start), seen);
    }
    json_decref(seen);
}

/* Heads that are tied, or that a loader adds, are linear layers that the file lacks. None is in a numbered layer. */
static void list_absent_modules(lister *state)
{
    clqi_writer writer = {0};
    bool has_quantized_head = false;
    clqi_write_text(&writer, "re:(?!(.*\\.)?\\d+\\.)");
    for (const clqi_known_name *known = state->names; known < state->names + state->count; known++) {
        const char *name = clqi_without_wrappers(known->name);
        const size_t length = clqi_module_length(name);
        if (known->treatment == CLQI_LEFT_ALONE || clqi_layer_number(name, length))
            continue;
        const char *ending = first_ending(known, name);
        clqi_write_text(&writer, "(?!(.*\\.)?");
        write_escaped(&writer, ending, length - (size_t)(ending - name));
        clqi_write_text(&writer, "$)");
        has_quantized_head |= clqi_name_ends_with(name, "lm_head.weight");
    }
    clqi_write_text(&writer, ".+");
    if (!has_quantized_head) {
        add_name(state, CLQI_LEFT_ALONE, "lm_head", strlen("lm_head"));
        add_pattern(state, CLQI_LEFT_ALONE, ANY_PREFIX, "lm_head", strlen("lm_head"), "$");
    }
    add_entry(state, CLQI_LEFT_ALONE, &writer);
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

static clq_status make_from(const clqi_plan *plan, const clqi_known_names *known, bool has_loaders_names,
                            json_t **lists, clq_error *error)
{
    lister state = {
        .plan = plan,
        .names = known->items,
        .count = has_loaders_names ? known->count : known->stored_count,
        .has_loaders_names = has_loaders_names,
        .names_targets = clqi_plan_used_formats(plan) > 1 || (plan->model->family.traits & CLQI_HIDDEN_LINEARS),
        .endings = json_object(),
        .whole_names = json_object(),
        .sets = json_array(),
    };
    for (size_t i = 0; i <= plan->format_count; i++) {
        state.failed |= json_array_append_new(state.sets, json_object()) != 0;
        if (i != CLQI_LEFT_ALONE && plan->formats[i - 1].tensor_count && !state.names_targets)
            add_name(&state, i, "Linear", strlen("Linear"));
    }
    collect_endings(&state);
    list_absent_modules(&state);
    list_whole_modules(&state);
    for (size_t i = 0; i < state.count; i++) {
        if (is_listed(&state, &state.names[i]))
            list_module(&state, &state.names[i]);
    }
    json_decref(*lists);
    *lists = json_array();
    for (size_t i = 0; i <= plan->format_count; i++)
        state.failed |= json_array_append_new(*lists, keys_of(json_array_get(state.sets, i))) != 0;
    json_decref(state.sets);
    json_decref(state.whole_names);
    json_decref(state.endings);
    return state.failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static clq_status make_fitting(const clqi_plan *plan, clqi_known_names *known, json_t **lists, clq_error *error)
{
    bool fit = false;
    CLQI_TRY(clqi_known_names_collect(plan, known, error));
    CLQI_TRY(make_from(plan, known, false, lists, error));
    CLQI_TRY(clqi_lists_fit(*lists, known, &fit, error));
    return fit ? CLQ_OK : make_from(plan, known, true, lists, error);
}

clq_status clqi_make_lists(const clqi_plan *plan, json_t **lists, clq_error *error)
{
    clqi_known_names known;
    *lists = NULL;
    const clq_status status = make_fitting(plan, &known, lists, error);
    clqi_known_names_free(&known);
    return status;
}
