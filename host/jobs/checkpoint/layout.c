/* The files of one output. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/json.h"
#include "io/limits.h"
#include "io/path.h"
#include "jobs/checkpoint/job.h"
#include "jobs/checkpoint/knowledge.h"

clqi_stored_dtype clqi_job_plain_dtype(const clqi_job *job, size_t tensor)
{
    if (job->float_dtype && clqi_model_exact_dtype(&job->model, tensor))
        return clqi_stored_dtype_of(job->float_dtype);
    return job->model.table.tensors[tensor].dtype;
}

const clqi_stored_tensor *clqi_target_part(const clqi_product *product, size_t tensor, clqi_part part)
{
    const clqi_target *target = &product->targets[tensor];
    return target->parts[part] ? &product->shards[target->shard].table.tensors[target->parts[part] - 1] : NULL;
}

uint64_t clqi_target_bytes(const clqi_job *job, const clqi_product *product, size_t tensor)
{
    if (product->targets[tensor].column_stride)
        return job->model.table.tensors[tensor].count * clqi_stored_dtype_bits(clqi_job_plain_dtype(job, tensor)) / 8;
    uint64_t bytes = 0;
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        const clqi_stored_tensor *stored = clqi_target_part(product, tensor, part);
        bytes += stored ? stored->bytes : 0;
    }
    return bytes;
}

static clq_status add_parts(const clqi_job *job, clqi_product *product, size_t index, clq_error *error)
{
    const clqi_stored_tensor *tensor = &job->model.table.tensors[index];
    clqi_target *target = &product->targets[index];
    target->shard = (size_t)(job->model.sources[index].values.shard - job->model.folder.shards);
    clqi_tensor_table *table = &product->shards[target->shard].table;
    if (!target->recipe) {
        target->parts[CLQI_PART_VALUES] = (uint32_t)table->count + 1;
        return clqi_tensor_table_add(table, tensor->name, clqi_job_plain_dtype(job, index), tensor->rank, tensor->shape,
                                     error);
    }
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        const clqi_part_layout layout = clqi_recipe_part(target->recipe, part, tensor->shape);
        if (!layout.name)
            continue;
        char name[CLQI_MAX_NAME_BYTES + 64];
        const size_t length = clqi_module_length(tensor->name) + 1;
        memcpy(name, tensor->name, length);
        memcpy(name + length, layout.name, strlen(layout.name) + 1);
        if (strcmp(name, tensor->name) != 0 && clqi_tensor_table_find(&job->model.table, name))
            return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: the model already has a tensor '%s'",
                             job->model.folder.shards[target->shard].path, name);
        target->parts[part] = (uint32_t)table->count + 1;
        CLQI_TRY(clqi_tensor_table_add(table, name, layout.dtype, layout.rank, layout.shape, error));
    }
    return CLQ_OK;
}

static clq_status add_metadata(json_t *metadata, bool is_ours, clqi_tensor_table *table, clq_error *error)
{
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at);
        if (is_ours || (strncmp(key, "clquant", strlen("clquant")) != 0 && strcmp(key, "format") != 0))
            CLQI_TRY(clqi_tensor_table_set_metadata(table, key, json_string_value(json_object_iter_value(at)), error));
    }
    return CLQ_OK;
}

static char *name_in_output(const clqi_product *product, const char *name)
{
    return product->subfolder ? clqi_path_join(product->subfolder, name) : strdup(name);
}

clq_status clqi_product_lay_out(const clqi_job *job, clqi_product *product, clq_error *error)
{
    for (size_t i = 0; i < job->model.table.count; i++) {
        if (!product->targets[i].parts[CLQI_PART_VALUES])
            CLQI_TRY(add_parts(job, product, i, error));
    }
    for (size_t i = 0; i < job->model.folder.shard_count; i++) {
        const clqi_shard *source = &job->model.folder.shards[i];
        clqi_product_shard *shard = &product->shards[i];
        shard->name = name_in_output(product, source->name);
        if (!shard->name)
            return CLQI_OUT_OF_MEMORY(error);
        CLQI_TRY(add_metadata(source->table.metadata, false, &shard->table, error));
        CLQI_TRY(add_metadata(product->metadata, true, &shard->table, error));
        CLQI_TRY(clqi_safetensors_plan_file(&shard->table, &shard->plan, error));
    }
    return CLQ_OK;
}

static clq_status write_json(const clqi_job *job, const clqi_product *product, const char *name, const json_t *value,
                             clq_error *error)
{
    char *text = NULL, *path = name_in_output(product, name);
    size_t bytes = 0;
    clq_status status = path ? clqi_json_format(value, 2, &text, &bytes, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = clqi_output_add_bytes(&job->output, path, text, bytes, error);
    free(text);
    free(path);
    return status;
}

static bool fill_index(const clqi_job *job, const clqi_product *product, json_t *metadata, json_t *weight_map)
{
    json_t *old_metadata = json_object_get(job->model.folder.index, "metadata");
    bool failed = json_is_object(old_metadata) && json_object_update(metadata, old_metadata);
    uint64_t total = 0;
    for (size_t i = 0; i < job->model.folder.shard_count; i++) {
        const clqi_tensor_table *table = &product->shards[i].table;
        json_t *name = json_string_nocheck(job->model.folder.shards[i].name);
        for (size_t j = 0; j < table->count; j++) {
            failed |= json_object_set_nocheck(weight_map, table->tensors[j].name, name) != 0;
            total += table->tensors[j].bytes;
        }
        json_decref(name);
    }
    return !failed && json_object_set_new(metadata, "total_size", json_integer((json_int_t)total)) == 0;
}

static clq_status write_index(const clqi_job *job, const clqi_product *product, clq_error *error)
{
    const char *name = job->model.folder.index_name ? job->model.folder.index_name : "model.safetensors.index.json";
    json_t *index = json_pack("{s:{}, s:{}}", "metadata", "weight_map");
    const bool is_filled =
        index && fill_index(job, product, json_object_get(index, "metadata"), json_object_get(index, "weight_map"));
    const clq_status status = is_filled ? write_json(job, product, name, index, error) : CLQI_OUT_OF_MEMORY(error);
    json_decref(index);
    return status;
}

clq_status clqi_product_finish(const clqi_job *job, const clqi_product *product, clq_error *error)
{
    const clqi_model_folder *folder = &job->model.folder;
    for (size_t i = 0; i < folder->shard_count; i++) {
        const clqi_product_shard *shard = &product->shards[i];
        clqi_file file = {0};
        CLQI_TRY(clqi_output_add(&job->output, shard->name, &file, error));
        const clq_status status = clqi_file_write(&file, 0, shard->plan.header, shard->plan.header_bytes, error);
        clqi_file_close(&file);
        CLQI_TRY(status);
    }
    if (folder->index || folder->shard_count > 1)
        CLQI_TRY(write_index(job, product, error));
    CLQI_TRY(clqi_side_files_copy(folder, &job->side_files, &job->output, product->subfolder, error));
    return product->config ? write_json(job, product, "config.json", product->config, error) : CLQ_OK;
}
