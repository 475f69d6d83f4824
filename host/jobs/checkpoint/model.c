#include "jobs/checkpoint/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "io/limits.h"
#include "jobs/checkpoint/encoded.h"
#include "jobs/checkpoint/knowledge.h"

static clq_status add_tensor(clqi_model *model, const char *name, clqi_stored_dtype dtype, uint32_t rank,
                             const uint64_t *shape, const clqi_model_source *source, clq_error *error)
{
    if (model->table.count == model->source_capacity) {
        const size_t capacity = 2 * model->source_capacity + 64;
        clqi_model_source *sources = realloc(model->sources, capacity * sizeof *sources);
        if (!sources)
            return CLQI_OUT_OF_MEMORY(error);
        model->sources = sources;
        model->source_capacity = capacity;
    }
    model->sources[model->table.count] = *source;
    return clqi_tensor_table_add(&model->table, name, dtype, rank, shape, error);
}

static clq_status add_quantized(clqi_model *model, const clqi_stored_names *names, clqi_model_source source,
                                clq_error *error)
{
    uint64_t shape[2];
    CLQI_TRY(clqi_encoded_describe(names, &source, shape, error));
    char name[CLQI_MAX_NAME_BYTES + 1];
    const char *stored = source.values.stored->name;
    const size_t length = strlen(stored) - (clqi_name_ends_with(stored, "_packed") ? strlen("_packed") : 0);
    (void)snprintf(name, sizeof name, "%.*s", (int)length, stored);
    return add_tensor(model, name, clqi_stored_dtype_of(model->dtype), 2, shape, &source, error);
}

/* How many matrices each expert has in this tensor: 0 if it is not one that can be split. */
static uint64_t matrices_per_expert(const clqi_model *model, const clqi_stored_tensor *tensor)
{
    const clqi_expert_order order = clqi_expert_order_of(model->type);
    if (order == CLQI_EXPERTS_UNKNOWN || tensor->rank != 3 || tensor->count == 0 ||
        !clqi_dtype_is_float(clqi_stored_dtype_native(tensor->dtype)))
        return 0;
    if (clqi_name_ends_with(tensor->name, ".experts.gate_up_proj"))
        return tensor->shape[order == CLQI_EXPERTS_OUT_IN ? 1 : 2] % 2 == 0 ? 2 : 0;
    return clqi_name_ends_with(tensor->name, ".experts.down_proj");
}

static clq_status add_experts(clqi_model *model, clqi_model_source source, uint64_t matrices, clq_error *error)
{
    const clqi_stored_tensor *fused = source.values.stored;
    const bool is_transposed = clqi_expert_order_of(model->type) == CLQI_EXPERTS_IN_OUT;
    const uint64_t shape[2] = {fused->shape[is_transposed ? 2 : 1] / matrices, fused->shape[is_transposed ? 1 : 2]};
    const uint64_t element = fused->bytes / fused->count;
    source.stored_bytes = shape[0] * shape[1] * element;
    source.column_stride = is_transposed ? fused->shape[2] * element : 0;
    for (uint64_t i = 0; i < fused->shape[0] * matrices; i++) {
        const uint64_t half = i % matrices;
        char name[CLQI_MAX_NAME_BYTES + 64];
        (void)snprintf(name, sizeof name, "%.*s.%" PRIu64 ".%s_proj.weight",
                       (int)(strrchr(fused->name, '.') - fused->name), fused->name, i / matrices,
                       matrices == 1 ? "down" : (half ? "up" : "gate"));
        source.offset = fused->offset + (i - half) * source.stored_bytes +
                        half * (is_transposed ? shape[0] * element : source.stored_bytes);
        CLQI_TRY(add_tensor(model, name, fused->dtype, 2, shape, &source, error));
    }
    return CLQ_OK;
}

static clqi_model_source source_of(clqi_model_part part)
{
    return (clqi_model_source){.values = part, .offset = part.stored->offset, .stored_bytes = part.stored->bytes};
}

static clq_status set_aside(clqi_model *model, const clqi_stored_names *names, clqi_model_part scale, clq_error *error)
{
    if (!model->activation_scales)
        model->activation_scales = calloc(json_object_size(names->shards), sizeof scale);
    if (!model->activation_scales)
        return CLQI_OUT_OF_MEMORY(error);
    model->activation_scales[model->activation_scale_count++] = scale;
    return CLQ_OK;
}

static clq_status add_stored(clqi_model *model, const clqi_stored_names *names, clqi_model_part part, clq_error *error)
{
    const clqi_stored_tensor *stored = part.stored;
    const clqi_model_source source = source_of(part);
    clqi_stored_role role = CLQI_ROLE_PLAIN;
    CLQI_TRY(clqi_encoded_role(names, stored, &role, error));
    if (role == CLQI_ROLE_ACTIVATION_SCALE)
        return set_aside(model, names, part, error);
    if (role != CLQI_ROLE_PLAIN)
        return role == CLQI_ROLE_CODES ? add_quantized(model, names, source, error) : CLQ_OK;
    const uint64_t matrices = matrices_per_expert(model, stored);
    if (matrices)
        return add_experts(model, source, matrices, error);
    return add_tensor(model, stored->name, stored->dtype, stored->rank, stored->shape, &source, error);
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(((const clqi_model_part *)first)->stored->name, ((const clqi_model_part *)second)->stored->name);
}

/* By name, so that nothing depends on the order in which a file happens to hold its tensors. */
static clq_status add_shard(clqi_model *model, const clqi_stored_names *names, const clqi_shard *shard,
                            clq_error *error)
{
    clqi_model_part *parts = calloc(shard->table.count + 1, sizeof *parts);
    if (!parts)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < shard->table.count; i++)
        parts[i] = (clqi_model_part){shard, &shard->table.tensors[i]};
    qsort(parts, shard->table.count, sizeof *parts, compare_names);
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < shard->table.count && status == CLQ_OK; i++) {
        status = add_stored(model, names, parts[i], error);
        if (status != CLQ_OK)
            clqi_error_prefix(error, "%s: tensor '%s'", shard->path, parts[i].stored->name);
    }
    free(parts);
    return status;
}

static clq_status name_shard(clqi_stored_names *names, size_t index, json_t *number, clq_error *error)
{
    const clqi_shard *shard = &names->folder->shards[index];
    for (size_t i = 0; i < shard->table.count; i++) {
        const char *name = shard->table.tensors[i].name;
        const json_t *other = json_object_get(names->shards, name);
        if (other)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: the tensor '%s' is also in %s", shard->path, name,
                             names->folder->shards[json_integer_value(other)].name);
        if (json_object_set_nocheck(names->shards, name, number))
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

const char *clqi_torch_dtype_name(clq_dtype dtype)
{
    static const char *const names[] = {[CLQ_F32] = "float32", [CLQ_F16] = "float16", [CLQ_BF16] = "bfloat16"};
    return names[dtype];
}

static clq_dtype stated_dtype(const json_t *config)
{
    const char *name = json_string_value(json_object_get(config, "dtype"));
    if (!name)
        name = json_string_value(json_object_get(config, "torch_dtype"));
    for (clq_dtype dtype = CLQ_F32; name && dtype <= CLQ_BF16; dtype++) {
        if (strcmp(name, clqi_torch_dtype_name(dtype)) == 0)
            return dtype;
    }
    return CLQ_DTYPE_DEFAULT;
}

static clq_dtype commonest_dtype(const clqi_model_folder *folder)
{
    uint64_t values[CLQ_BF16 + 1] = {0};
    for (size_t i = 0; i < folder->shard_count; i++) {
        for (size_t j = 0; j < folder->shards[i].table.count; j++) {
            const clqi_stored_tensor *tensor = &folder->shards[i].table.tensors[j];
            const clq_dtype dtype = clqi_stored_dtype_native(tensor->dtype);
            if (clqi_dtype_is_float(dtype) && !strstr(tensor->name, "_scale"))
                values[dtype] += tensor->count;
        }
    }
    const clq_dtype narrow = values[CLQ_F16] > values[CLQ_BF16] ? CLQ_F16 : CLQ_BF16;
    return values[CLQ_F32] > values[narrow] ? CLQ_F32 : narrow;
}

clq_status clqi_model_open(const char *path, clqi_model *model, clq_error *error)
{
    *model = (clqi_model){0};
    CLQI_TRY(clqi_model_folder_open(path, &model->folder, error));
    CLQI_TRY(clqi_encoded_check_config(&model->folder, error));
    const json_t *type = json_object_get(model->folder.config, "model_type");
    model->type = json_is_string(type) ? json_string_value(type) : "";
    model->dtype = stated_dtype(model->folder.config);
    if (!model->dtype)
        model->dtype = commonest_dtype(&model->folder);

    clqi_stored_names names = {.folder = &model->folder, .shards = json_object()};
    clq_status status = names.shards ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < model->folder.shard_count && status == CLQ_OK; i++) {
        json_t *number = json_integer((json_int_t)i);
        status = number ? name_shard(&names, i, number, error) : CLQI_OUT_OF_MEMORY(error);
        json_decref(number);
    }
    for (size_t i = 0; i < model->folder.shard_count && status == CLQ_OK; i++)
        status = add_shard(model, &names, &model->folder.shards[i], error);
    json_decref(names.shards);
    return status;
}

void clqi_model_close(clqi_model *model)
{
    clqi_model_folder_close(&model->folder);
    clqi_tensor_table_free(&model->table);
    free(model->sources);
    free(model->activation_scales);
    *model = (clqi_model){0};
}

bool clqi_model_is_quantized(const clqi_model *model)
{
    for (size_t i = 0; i < model->table.count; i++) {
        if (model->sources[i].format.scheme)
            return true;
    }
    return false;
}

clq_status clqi_model_list_activation_scales(clqi_model *model, clq_error *error)
{
    for (size_t i = 0; i < model->activation_scale_count; i++) {
        const clqi_model_source source = source_of(model->activation_scales[i]);
        const clqi_stored_tensor *stored = source.values.stored;
        CLQI_TRY(add_tensor(model, stored->name, stored->dtype, stored->rank, stored->shape, &source, error));
    }
    return CLQ_OK;
}

uint64_t clqi_model_columns(const clqi_model *model, size_t index)
{
    const clqi_stored_tensor *tensor = &model->table.tensors[index];
    return tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
}

uint64_t clqi_model_rows(const clqi_model *model, size_t index)
{
    const uint64_t count = model->table.tensors[index].count;
    return count ? count / clqi_model_columns(model, index) : 0;
}

clq_dtype clqi_model_exact_dtype(const clqi_model *model, size_t index)
{
    if (model->sources[index].format.scheme)
        return CLQ_F32;
    const clq_dtype dtype = clqi_stored_dtype_native(model->table.tensors[index].dtype);
    return clqi_dtype_is_float(dtype) ? dtype : CLQ_DTYPE_DEFAULT;
}

uint64_t clqi_model_row_step(const clqi_model *model, size_t index)
{
    const clq_quantize_options *format = &model->sources[index].format;
    return format->scheme ? clqi_format_row_step(format) : 1;
}

uint64_t clqi_format_row_step(const clq_quantize_options *format)
{
    if (strcmp(format->scheme, "fp8-block") == 0)
        return 128;
    return format->asymmetric ? 8 : 1;
}
