/* Giving every tensor its place, and every shard its header. */
#include "containers/compressed_tensors/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "containers/compressed_tensors/decode.h"
#include "containers/compressed_tensors/loaders.h"
#include "io/json.h"
#include "io/limits.h"
#include "io/path.h"
#include "io/safetensors.h"
#include "model/names.h"

const clqi_stored_tensor *clqi_stored_part_of(const clqi_checkpoint_sink *sink, size_t tensor, clqi_weight_part part)
{
    const uint32_t number = sink->entries[tensor].parts[part];
    return number ? &sink->tables[sink->base.placements[tensor].file].tensors[number - 1] : NULL;
}

char *clqi_name_in_output(const clqi_plan *plan, const char *name)
{
    return plan->label ? clqi_path_join(plan->label, name) : strdup(name);
}

static json_t *json_list(const char *const *texts)
{
    json_t *list = json_array();
    for (; texts && *texts; texts++) {
        clqi_text printable = {0};
        clqi_text_append(&printable, "%s", *texts);
        clq_make_printable(printable.chars);
        if (json_array_append_new(list, json_string(printable.chars))) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

json_t *clqi_describe_patterns(const clq_checkpoint_options *options)
{
    return json_pack("{s:o, s:o, s:o, s:s*}", "layer_schemes", json_list(options->layer_schemes), "ignore",
                     json_list(options->ignore), "include", json_list(options->include), "embeddings",
                     options->embeddings);
}

/* A scheme that is used in several ways gets an entry for each: "int4", "int4 (2)" and so on. */
static json_t *describe_formats(const clqi_plan *plan)
{
    json_t *schemes = json_object();
    for (const clqi_format *format = plan->formats; format < plan->formats + plan->format_count; format++) {
        if (!format->tensor_count)
            continue;
        json_t *entry =
            json_pack("{s:s, s:I, s:b, s:s}", "scale_rule", clq_scale_rule_name(format->options.scale_rule),
                      "group_size", (json_int_t)clqi_format_group(format), "asymmetric", format->options.asymmetric,
                      "activations", clqi_activations_name(format->activations));
        char key[64];
        (void)snprintf(key, sizeof key, "%s", format->scheme->name);
        for (int use = 2; json_object_get(schemes, key) && !json_equal(json_object_get(schemes, key), entry); use++)
            (void)snprintf(key, sizeof key, "%s (%d)", format->scheme->name, use);
        if (json_object_set_new(schemes, key, entry)) {
            json_decref(schemes);
            return NULL;
        }
    }
    return schemes;
}

/* These are the options that decide the bytes, with nothing that tells one run of them from another. */
static clq_status describe_settings(clqi_sink *sink, const clqi_checkpoint_sink_options *options, clq_error *error)
{
    const clq_checkpoint_options *asked = options->asked;
    json_t *settings = json_pack("{s:s, s:o}", "scheme", sink->plan->name, "schemes", describe_formats(sink->plan));
    json_t *patterns = options->patterns ? json_incref(options->patterns) : clqi_describe_patterns(asked);
    bool failed = !settings || !patterns;
    for (void *at = json_object_iter(patterns); at; at = json_object_iter_next(patterns, at)) {
        if (!json_object_get(settings, json_object_iter_key(at)))
            failed |= json_object_set(settings, json_object_iter_key(at), json_object_iter_value(at)) != 0;
    }
    json_decref(patterns);
    if (options->calibration)
        failed |= json_object_set(settings, "calibration", options->calibration) != 0;
    if (asked->dtype)
        failed |= json_object_set_new(settings, "dtype", json_string(clq_dtype_name(asked->dtype))) != 0;
    const clq_status status =
        failed ? CLQI_OUT_OF_MEMORY(error) : clqi_json_format(settings, 0, &sink->settings, NULL, error);
    json_decref(settings);
    return status;
}

static clq_status add_part(clqi_checkpoint_sink *sink, size_t index, clqi_weight_part part, const char *name,
                           clqi_stored_dtype dtype, uint32_t rank, const uint64_t *shape, clq_error *error)
{
    const clqi_model *model = sink->base.plan->model;
    clqi_placement *placement = &sink->base.placements[index];
    clqi_tensor_table *table = &sink->tables[placement->file];
    if (strcmp(name, model->table.tensors[index].name) != 0 && clqi_tensor_table_find(&model->table, name))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: the model already has a tensor '%s'", model->infos[index].path,
                         name);
    CLQI_TRY(clqi_tensor_table_add(table, name, dtype, rank, shape, error));
    sink->entries[index].parts[part] = (uint32_t)table->count;
    placement->bytes += table->tensors[table->count - 1].bytes;
    return CLQ_OK;
}

static clq_status place_tensor(clqi_checkpoint_sink *sink, size_t index, clq_error *error)
{
    const clqi_plan *plan = sink->base.plan;
    const clqi_stored_tensor *tensor = &plan->model->table.tensors[index];
    const clqi_choice *choice = &plan->choices[index];
    const uint64_t rows_in_one = choice->format ? clqi_format_row_step(&choice->format->options) : 1;
    sink->base.placements[index] =
        (clqi_placement){.file = plan->model->infos[index].shard, .row_step = rows_in_one > 1 ? rows_in_one : 0};
    if (!choice->format)
        return add_part(sink, index, CLQI_WEIGHT_VALUES, tensor->name, choice->dtype, tensor->rank, tensor->shape,
                        error);
    char name[CLQI_MAX_NAME_BYTES + 64];
    const size_t length = clqi_module_length(tensor->name) + 1;
    memcpy(name, tensor->name, length);
    for (clqi_weight_part part = 0; part < CLQI_WEIGHT_PARTS; part++) {
        const clqi_part_layout layout = clqi_format_part(choice->format, part, tensor->shape);
        if (!layout.name)
            continue;
        memcpy(name + length, layout.name, strlen(layout.name) + 1);
        CLQI_TRY(add_part(sink, index, part, name, layout.dtype, layout.rank, layout.shape, error));
    }
    return CLQ_OK;
}

/* LAYER.k_proj.weight gets LAYER.k_scale. */
static clq_status place_cache_scale(clqi_checkpoint_sink *sink, size_t index, clq_error *error)
{
    const char *weight = sink->base.plan->model->table.tensors[index].name;
    char name[CLQI_MAX_NAME_BYTES + 1];
    (void)snprintf(name, sizeof name, "%.*sscale", (int)(strlen(weight) - strlen("proj.weight")), weight);
    return add_part(sink, index, CLQI_WEIGHT_CACHE_SCALE, name, CLQI_STORED_F32, 1, (const uint64_t[]){1}, error);
}

static clq_status plan_shard(clqi_checkpoint_sink *sink, size_t index, clq_error *error)
{
    const clqi_shard *source = &sink->base.plan->model->folder.shards[index];
    clqi_tensor_table *table = &sink->tables[index];
    json_t *metadata = source->table.metadata;
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at);
        if (strncmp(key, "clquant", strlen("clquant")) != 0 && strcmp(key, "format") != 0)
            CLQI_TRY(clqi_tensor_table_set_metadata(table, key, json_string_value(json_object_iter_value(at)), error));
    }
    CLQI_TRY(clqi_tensor_table_set_metadata(table, "clquant.version", clq_version(), error));
    if (sink->base.settings)
        CLQI_TRY(clqi_tensor_table_set_metadata(table, "clquant.options", sink->base.settings, error));
    clqi_safetensors_plan file;
    CLQI_TRY(clqi_safetensors_plan_file(table, &file, error));
    sink->base.files[index] = (clqi_sink_file){clqi_name_in_output(sink->base.plan, source->name), file.header,
                                               file.header_bytes, file.file_bytes};
    return sink->base.files[index].name ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

clq_status clqi_checkpoint_sink_open(const clqi_plan *plan, const clqi_checkpoint_sink_options *options,
                                     clqi_sink **opened, clq_error *error)
{
    const clqi_model *model = plan->model;
    CLQI_TRY(clqi_sink_create(&clqi_compressed_tensors, sizeof(clqi_checkpoint_sink), plan, model->folder.shard_count,
                              opened, error));
    clqi_checkpoint_sink *sink = (clqi_checkpoint_sink *)*opened;
    sink->side_files = options->side_files;
    sink->narrows_to_f16 = options->float_dtype == CLQ_F16;
    sink->base.other_bytes = options->side_files->bytes;
    sink->tables = calloc(model->folder.shard_count, sizeof *sink->tables);
    sink->entries = calloc(model->table.count + 1, sizeof *sink->entries);
    if (!sink->tables || !sink->entries)
        return CLQI_OUT_OF_MEMORY(error);
    if (options->asked)
        CLQI_TRY(describe_settings(&sink->base, options, error));
    else if (model->family.experts == CLQI_EXPERTS_IN_OUT)
        CLQI_TRY(clqi_stack_experts(sink, error));
    CLQI_TRY(clqi_restack_kept_experts(sink, error));
    for (size_t i = 0; i < model->table.count; i++) {
        if (!sink->entries[i].parts[CLQI_WEIGHT_VALUES])
            CLQI_TRY(place_tensor(sink, i, error));
        if (plan->choices[i].has_cache_scale)
            CLQI_TRY(place_cache_scale(sink, i, error));
    }
    for (size_t i = 0; i < model->folder.shard_count; i++)
        CLQI_TRY(plan_shard(sink, i, error));
    if (options->asked)
        clqi_note_loading(&sink->base);
    return clqi_make_config(sink, options->float_dtype, error);
}
