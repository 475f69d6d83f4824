#include "containers/compressed_tensors/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "containers/compressed_tensors/decode.h"
#include "io/limits.h"
#include "model/names.h"

typedef struct checkpoint_source {
    clqi_source base;
    clqi_location *locations; /* one for each of the model's tensors */
    size_t capacity;
    clqi_stated_encoding stated;
    clqi_stored_part *activation_scales; /* of a quantized model's inputs and caches; not among those tensors */
    size_t activation_scale_count;
} checkpoint_source;

static clq_status add_tensor(checkpoint_source *source, const char *name, clqi_stored_dtype dtype, uint32_t rank,
                             const uint64_t *shape, const clqi_location *location, clq_error *error)
{
    clqi_model *model = &source->base.model;
    if (model->table.count == source->capacity) {
        const size_t capacity = 2 * source->capacity + 64;
        clqi_location *locations = realloc(source->locations, capacity * sizeof *locations);
        if (!locations)
            return CLQI_OUT_OF_MEMORY(error);
        source->locations = locations;
        source->capacity = capacity;
    }
    source->locations[model->table.count] = *location;
    const clqi_encoding *encoding = &location->encoding;
    const clq_dtype exact = encoding->layout ? CLQ_F32 : clqi_stored_dtype_native(dtype);
    const uint64_t row_step = encoding->layout ? clqi_encoding_row_step(encoding) : location->column_stride != 0;
    const clqi_tensor_info info = {
        .path = location->values.shard->path,
        .stored_name = location->values.stored->name,
        .shard = (size_t)(location->values.shard - model->folder.shards),
        .stored_bytes = location->stored_bytes,
        .format = encoding->format,
        .dtype = clqi_dtype_is_float(exact) ? exact : CLQ_DTYPE_DEFAULT,
        .is_verbatim = row_step == 0,
        .row_step = row_step,
    };
    return clqi_model_add(model, name, dtype, rank, shape, &info, error);
}

static clq_status add_quantized(checkpoint_source *source, const clqi_stored_names *names, clqi_location location,
                                clq_error *error)
{
    const clqi_model *model = &source->base.model;
    const clqi_encoding *encoding = &location.encoding;
    CLQI_TRY(clqi_encoding_describe(names, &source->stated, location.values, &location.encoding, error));
    location.stored_bytes += encoding->scales.stored->bytes;
    char name[CLQI_MAX_NAME_BYTES + 64];
    clqi_encoding_name(encoding, name, sizeof name);
    /* GPTQ stores an embedding or a Conv1D as it would the transposed linear layer, which nothing else shows. */
    if (clqi_name_ends_with(location.values.stored->name, "qweight") &&
        ((model->family.traits & CLQI_TRANSPOSED) || strstr(name, "embed_tokens")))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "clquant cannot decode an embedding or a Conv1D from GPTQ or AWQ");
    const clqi_stored_dtype dtype = clqi_stored_dtype_of(model->dtype);
    if (!encoding->experts)
        return add_tensor(source, name, dtype, 2, encoding->shape, &location, error);
    const uint64_t stack[] = {encoding->experts, encoding->shape[1], encoding->shape[0] / encoding->experts};
    return add_tensor(source, name, dtype, 3, stack, &location, error);
}

/* How many matrices each expert has in this tensor: 0 if it is not one that can be split. */
static uint64_t matrices_per_expert(const clqi_model *model, const clqi_stored_tensor *tensor)
{
    const clqi_expert_order order = model->family.experts;
    if (order == CLQI_EXPERTS_UNKNOWN || tensor->rank != 3 || tensor->count == 0 ||
        !clqi_dtype_is_float(clqi_stored_dtype_native(tensor->dtype)))
        return 0;
    if (clqi_name_ends_with(tensor->name, ".experts.gate_up_proj"))
        return tensor->shape[order == CLQI_EXPERTS_OUT_IN ? 1 : 2] % 2 == 0 ? 2 : 0;
    return clqi_name_ends_with(tensor->name, ".experts.down_proj") ||
           clqi_name_ends_with(tensor->name, ".experts.up_proj");
}

/* `half` tells the gate from up, where a stack has both. */
static const char *expert_matrix(const clqi_family *family, const char *stack, uint64_t half)
{
    const char *name = family->expert_matrices ? family->expert_matrices : "gate_proj up_proj down_proj";
    const uint64_t position =
        clqi_name_ends_with(stack, ".down_proj") ? 2 : half + clqi_name_ends_with(stack, ".up_proj");
    for (uint64_t i = 0; i < position; i++)
        name = strchr(name, ' ') + 1;
    return name;
}

static clq_status add_experts(checkpoint_source *source, clqi_location location, uint64_t matrices, clq_error *error)
{
    const clqi_stored_tensor *fused = location.values.stored;
    const bool is_transposed = source->base.model.family.experts == CLQI_EXPERTS_IN_OUT;
    const uint64_t shape[2] = {fused->shape[is_transposed ? 2 : 1] / matrices, fused->shape[is_transposed ? 1 : 2]};
    const uint64_t element = fused->bytes / fused->count;
    location.stored_bytes = shape[0] * shape[1] * element;
    location.column_stride = is_transposed ? fused->shape[2] * element : 0;
    for (uint64_t i = 0; i < fused->shape[0] * matrices; i++) {
        const uint64_t half = i % matrices;
        const char *matrix = expert_matrix(&source->base.model.family, fused->name, half);
        char name[CLQI_MAX_NAME_BYTES + 64];
        (void)snprintf(name, sizeof name, "%.*s.%" PRIu64 ".%.*s.weight",
                       (int)(strrchr(fused->name, '.') - fused->name), fused->name, i / matrices,
                       (int)strcspn(matrix, " "), matrix);
        location.offset = fused->offset + (i - half) * location.stored_bytes +
                          half * (is_transposed ? shape[0] * element : location.stored_bytes);
        CLQI_TRY(add_tensor(source, name, fused->dtype, 2, shape, &location, error));
    }
    return CLQ_OK;
}

static clqi_location location_of(clqi_stored_part part)
{
    return (clqi_location){.values = part, .offset = part.stored->offset, .stored_bytes = part.stored->bytes};
}

static clq_status set_aside(checkpoint_source *source, const clqi_stored_names *names, clqi_stored_part scale,
                            clq_error *error)
{
    if (!source->activation_scales)
        source->activation_scales = calloc(json_object_size(names->shards), sizeof scale);
    if (!source->activation_scales)
        return CLQI_OUT_OF_MEMORY(error);
    source->activation_scales[source->activation_scale_count++] = scale;
    source->base.model.dropped_scale_count++;
    source->base.model.dropped_scale = source->activation_scales[0].stored->name;
    return CLQ_OK;
}

static clq_status add_stored(checkpoint_source *source, const clqi_stored_names *names, clqi_stored_part part,
                             clq_error *error)
{
    const clqi_stored_tensor *stored = part.stored;
    const clqi_location location = location_of(part);
    clqi_stored_kind kind = CLQI_KIND_PLAIN;
    CLQI_TRY(clqi_stored_kind_of(names, &source->stated, stored, &kind, error));
    if (kind == CLQI_KIND_ACTIVATION_SCALE)
        return set_aside(source, names, part, error);
    if (kind != CLQI_KIND_PLAIN)
        return kind == CLQI_KIND_CODES ? add_quantized(source, names, location, error) : CLQ_OK;
    const uint64_t matrices = matrices_per_expert(&source->base.model, stored);
    if (matrices)
        return add_experts(source, location, matrices, error);
    return add_tensor(source, stored->name, stored->dtype, stored->rank, stored->shape, &location, error);
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(((const clqi_stored_part *)first)->stored->name, ((const clqi_stored_part *)second)->stored->name);
}

/* By name, so that nothing depends on the order in which a file happens to hold its tensors. */
static clq_status add_shard(checkpoint_source *source, const clqi_stored_names *names, const clqi_shard *shard,
                            clq_error *error)
{
    clqi_stored_part *parts = calloc(shard->table.count + 1, sizeof *parts);
    if (!parts)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < shard->table.count; i++)
        parts[i] = (clqi_stored_part){shard, &shard->table.tensors[i]};
    qsort(parts, shard->table.count, sizeof *parts, compare_names);
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < shard->table.count && status == CLQ_OK; i++) {
        status = add_stored(source, names, parts[i], error);
        if (status != CLQ_OK)
            clqi_error_prefix(error, "%s: tensor '%s'", shard->path, parts[i].stored->name);
    }
    free(parts);
    return status;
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

static clq_status read_tile(const clqi_source *self, clqi_reader *reader, clqi_tile tile, const clq_tensor *values,
                            clq_error *error)
{
    return clqi_read_location(reader, &((const checkpoint_source *)self)->locations[tile.tensor], tile.first, values,
                              error);
}

static clq_status list_activation_scales(clqi_source *self, clq_error *error)
{
    checkpoint_source *source = (checkpoint_source *)self;
    for (size_t i = 0; i < source->activation_scale_count; i++) {
        const clqi_location location = location_of(source->activation_scales[i]);
        const clqi_stored_tensor *stored = location.values.stored;
        CLQI_TRY(add_tensor(source, stored->name, stored->dtype, stored->rank, stored->shape, &location, error));
    }
    return CLQ_OK;
}

static clq_status repeat(clqi_source *self, size_t index, const char *name, clq_error *error)
{
    checkpoint_source *source = (checkpoint_source *)self;
    const clqi_stored_tensor tensor = self->model.table.tensors[index];
    clqi_location location = source->locations[index];
    location.stored_bytes = 0;
    CLQI_TRY(add_tensor(source, name, tensor.dtype, tensor.rank, tensor.shape, &location, error));
    /* A pattern for the one must not match the other. */
    const size_t added = self->model.table.count - 1;
    self->model.infos[added].stored_name = self->model.table.tensors[added].name;
    return CLQ_OK;
}

static void release(clqi_source *self)
{
    free(((checkpoint_source *)self)->locations);
    free(((checkpoint_source *)self)->activation_scales);
}

clq_status clqi_checkpoint_source_open(const char *path, clqi_source **opened, clq_error *error)
{
    checkpoint_source *source = calloc(1, sizeof *source);
    *opened = (clqi_source *)source;
    if (!source)
        return CLQI_OUT_OF_MEMORY(error);
    source->base = (clqi_source){
        .read = read_tile, .list_activation_scales = list_activation_scales, .repeat = repeat, .release = release};
    clqi_model *model = &source->base.model;
    CLQI_TRY(clqi_model_folder_open(path, &model->folder, error));
    model->path = model->folder.path ? model->folder.path : model->folder.shards[0].path;
    const json_t *type = json_object_get(model->folder.config, "model_type");
    model->type = json_is_string(type) ? json_string_value(type) : "";
    model->family = clqi_family_of(model->folder.config);
    model->dtype = stated_dtype(model->folder.config);
    if (!model->dtype)
        model->dtype = commonest_dtype(&model->folder);

    clqi_stored_names names;
    clq_status status = clqi_stored_names_make(&model->folder, &names, error);
    if (status == CLQ_OK)
        status = clqi_stated_encoding_read(&names, &source->stated, error);
    for (size_t i = 0; i < model->folder.shard_count && status == CLQ_OK; i++)
        status = add_shard(source, &names, &model->folder.shards[i], error);
    clqi_stored_names_free(&names);
    return status;
}
