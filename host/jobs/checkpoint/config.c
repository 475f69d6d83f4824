/* config.json's quantization_config.
 *
 * Its lists are matched against the loaded model, whose names can differ from the file's: loaders add and reorder
 * prefixes. So beside each name stands a pattern of its shortest ending that fits no layer that is treated otherwise.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/writer.h"
#include "jobs/checkpoint/job.h"
#include "jobs/checkpoint/knowledge.h"

#define ANY_PREFIX "re:(.*\\.)?"

enum {
    LEFT_ALONE = CLQI_CHECKPOINT_SCHEMES, /* a treatment, after the schemes */
    WHOLE_NAME_SHIFT = 16,
};

typedef struct lister {
    const clqi_job *job;
    const clqi_product *product;
    bool is_mixed;
    json_t *endings;               /* the treatments that each ending occurs with, as bits */
    json_t *lists[LEFT_ALONE + 1]; /* ordered sets, as objects' keys */
    bool failed;                   /* for lack of memory */
} lister;

static size_t treatment_of(const lister *state, size_t index)
{
    const clqi_recipe *recipe = state->product->targets[index].recipe;
    return recipe ? (size_t)(recipe - state->product->recipes) : LEFT_ALONE;
}

static bool is_listed(const lister *state, size_t index)
{
    return state->job->layers[index].is_linear && (state->is_mixed || treatment_of(state, index) == LEFT_ALONE);
}

static const char *bare_name(const lister *state, size_t index)
{
    return clqi_without_wrappers(state->job->model.table.tensors[index].name);
}

static const char *previous_part(const char *name, const char *part)
{
    const char *dot = part > name ? memrchr(name, '.', (size_t)(part - 1 - name)) : NULL;
    return dot ? dot + 1 : name;
}

/* From the part before the block's number, or else the last two parts of the module. */
static const char *shortest_ending(const char *name, size_t length)
{
    const char *number = clqi_block_number(name, length);
    return previous_part(name, number ? number : previous_part(name, name + length + 1));
}

static void collect_endings(lister *state)
{
    const size_t count = state->job->model.table.count;
    for (size_t i = 0; i < count; i++) {
        const char *name = bare_name(state, i);
        const char *ending = is_listed(state, i) ? shortest_ending(name, clqi_module_length(name)) : NULL;
        for (; ending; ending = ending > name ? previous_part(name, ending) : NULL)
            state->failed |= json_object_set_new_nocheck(state->endings, ending, json_integer(0)) != 0;
    }
    for (size_t i = 0; i < count; i++) {
        const char *name = bare_name(state, i);
        const json_int_t bit = 1 << treatment_of(state, i);
        for (const char *ending = name; state->job->layers[i].is_linear && strchr(ending, '.');
             ending = strchr(ending, '.') + 1) {
            json_t *bits = json_object_get(state->endings, ending);
            json_integer_set(bits, json_integer_value(bits) | bit | (ending == name ? bit << WHOLE_NAME_SHIFT : 0));
        }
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
                     json_object_set_new_nocheck(state->lists[treatment], entry, json_null());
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
    const char *stored = state->job->model.table.tensors[index].name, *name = bare_name(state, index);
    const size_t treatment = treatment_of(state, index), length = clqi_module_length(name);
    if (treatment == LEFT_ALONE || !clqi_experts_length(name, length)) {
        clqi_writer exact = {0};
        clqi_write_bytes(&exact, stored, clqi_module_length(stored));
        add_entry(state, treatment, &exact);
    }
    const json_int_t bit = 1 << treatment;
    for (const char *ending = shortest_ending(name, length); length; ending = previous_part(name, ending)) {
        const json_int_t bits = json_integer_value(json_object_get(state->endings, ending));
        const size_t ending_length = length - (size_t)(ending - name);
        if ((bits & ((1 << WHOLE_NAME_SHIFT) - 1)) == bit)
            add_pattern(state, treatment, ANY_PREFIX, ending, ending_length, "$");
        else if (ending > name)
            continue;
        else if (bits >> WHOLE_NAME_SHIFT == bit)
            add_pattern(state, treatment, "re:" CLQI_WRAPPERS_EXPRESSION, name, length, "$");
        else
            add_pattern(state, treatment, "re:", stored, clqi_module_length(stored), "$");
        break;
    }
}

static bool has_quantized_inside(const lister *state, const char *module, size_t length)
{
    for (size_t i = 0; i < state->job->model.table.count; i++) {
        const char *name = state->job->model.table.tensors[i].name;
        for (const char *part = name; state->product->targets[i].recipe && strchr(part, '.');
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
    for (size_t i = 0; i < state->job->model.table.count; i++) {
        const clqi_layer *layer = &state->job->layers[i];
        const char *name = state->job->model.table.tensors[i].name;
        const char *end = name + (layer->tower_length ? layer->tower_length : layer->experts_length);
        /* Loaders rename some routers, PhiMoE's for one. */
        if (!state->product->targets[i].recipe && clqi_name_ends_with(name, ".gate.weight"))
            list_whole_module(state, "router", strlen("router"), seen);
        if (end == name)
            continue;
        const char *start =
            layer->tower_length ? previous_part(name, end + 1) : shortest_ending(name, layer->experts_length);
        list_whole_module(state, start, (size_t)(end - start), seen);
    }
    json_decref(seen);
}

/* Heads that are tied, or that a loader adds, are linear layers that the file lacks. None is in a numbered block. */
static void list_absent_layers(lister *state)
{
    clqi_writer writer = {0};
    bool has_quantized_head = false;
    clqi_write_text(&writer, "re:(?!(.*\\.)?\\d+\\.)");
    for (size_t i = 0; i < state->job->model.table.count; i++) {
        const char *name = bare_name(state, i);
        const size_t length = clqi_module_length(name);
        if (!state->product->targets[i].recipe || clqi_block_number(name, length))
            continue;
        const char *ending = shortest_ending(name, length);
        clqi_write_text(&writer, "(?!(.*\\.)?");
        write_escaped(&writer, ending, length - (size_t)(ending - name));
        clqi_write_text(&writer, "$)");
        has_quantized_head |= clqi_name_ends_with(name, "lm_head.weight");
    }
    clqi_write_text(&writer, ".+");
    if (!has_quantized_head) {
        state->failed |= json_object_set_new(state->lists[LEFT_ALONE], "lm_head", json_null()) != 0;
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
    for (size_t i = 0; i < state->job->model.table.count; i++) {
        if (is_listed(state, i))
            list_layer(state, i);
    }
    json_t *groups = json_object();
    const char *format = "mixed-precision";
    for (size_t i = 0; i < CLQI_CHECKPOINT_SCHEMES; i++) {
        const size_t scheme = (state->product->scheme + i) % CLQI_CHECKPOINT_SCHEMES;
        const clqi_recipe *recipe = &state->product->recipes[scheme];
        if (!recipe->layer_count)
            continue;
        char name[32];
        (void)snprintf(name, sizeof name, "group_%zu", json_object_size(groups));
        json_t *targets = state->is_mixed ? keys_of(state->lists[scheme]) : json_pack("[s]", "Linear");
        state->failed |= json_object_set_new(groups, name, clqi_recipe_describe(recipe, targets)) != 0;
        format = state->is_mixed ? format : recipe->storage->format;
    }
    return json_pack("{s:s, s:s, s:s, s:o, s:o}", "quant_method", "compressed-tensors", "format", format,
                     "quantization_status", "compressed", "config_groups", groups, "ignore",
                     keys_of(state->lists[LEFT_ALONE]));
}

clq_status clqi_product_plain_config(const clqi_job *job, clqi_product *product, clq_error *error)
{
    if (!job->model.folder.config)
        return CLQ_OK;
    /* The copy is shallow: what changes below the top level changes alike for every output. */
    json_t *text_config = json_object_get(job->model.folder.config, "text_config");
    product->config = json_object();
    if (json_object_update(product->config, job->model.folder.config))
        return CLQI_OUT_OF_MEMORY(error);
    json_object_del(product->config, "quantization_config");
    json_object_del(product->config, "compression_config");
    json_object_del(text_config, "quantization_config");
    return CLQ_OK;
}

clq_status clqi_product_quantized_config(const clqi_job *job, clqi_product *product, clq_error *error)
{
    CLQI_TRY(clqi_product_plain_config(job, product, error));
    if (!product->config)
        product->config = json_object();
    lister state = {.job = job, .product = product, .endings = json_object()};
    size_t groups = 0;
    for (size_t i = 0; i <= LEFT_ALONE; i++) {
        state.lists[i] = json_object();
        groups += i < LEFT_ALONE && product->recipes[i].layer_count;
    }
    state.is_mixed = groups > 1;
    const bool is_set = json_object_set_new(product->config, "quantization_config", describe(&state)) == 0;
    for (size_t i = 0; i <= LEFT_ALONE; i++)
        json_decref(state.lists[i]);
    json_decref(state.endings);
    return is_set && !state.failed ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}
