/* GGUF's tensor types, and the list of a file's tensors. */
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/size.h"
#include "io/gguf.h"
#include "io/limits.h"

enum {
    DEFAULT_ALIGNMENT = 32,
    ID_LIMIT = 64,
};

/* Sums of offsets below this cannot overflow. */
#define MOST_VALUES ((uint64_t)1 << 40)

static const clq_gguf_type float_types[] = {
    [CLQ_F32] = {NULL, "F32", 0, 1, 4},
    [CLQ_F16] = {NULL, "F16", 1, 1, 2},
    [CLQ_BF16] = {NULL, "BF16", 30, 1, 2},
};

static const clq_gguf_type copied_types[] = {
    {NULL, "I8", 24, 1, 1},        {NULL, "I16", 25, 1, 2},      {NULL, "I32", 26, 1, 4},
    {NULL, "I64", 27, 1, 8},       {NULL, "F64", 28, 1, 8},      {NULL, "IQ2_XXS", 16, 256, 66},
    {NULL, "IQ2_XS", 17, 256, 74}, {NULL, "IQ2_S", 22, 256, 82}, {NULL, "IQ3_XXS", 18, 256, 98},
    {NULL, "IQ3_S", 21, 256, 110}, {NULL, "IQ1_S", 19, 256, 50}, {NULL, "IQ1_M", 29, 256, 56},
    {NULL, "TQ1_0", 34, 256, 54},  {NULL, "TQ2_0", 35, 256, 66}, {NULL, "Q1_0", 41, 128, 18},
    {NULL, "Q2_0", 42, 64, 18},
};

const clq_gguf_type *clqi_gguf_type_of_id(uint64_t id)
{
    for (clq_dtype dtype = CLQ_F32; dtype <= CLQ_BF16; dtype++) {
        if (float_types[dtype].id == id)
            return &float_types[dtype];
    }
    for (size_t i = 0; i < CLQI_COUNT(copied_types); i++) {
        if (copied_types[i].id == id)
            return &copied_types[i];
    }
    return id < ID_LIMIT ? clq_gguf_type_of_id((uint32_t)id) : NULL;
}

const clq_gguf_type *clqi_gguf_type_named(const char *name)
{
    for (uint64_t id = 0; id < ID_LIMIT; id++) {
        const clq_gguf_type *type = clqi_gguf_type_of_id(id);
        if (type && strcasecmp(type->name, name) == 0)
            return type;
    }
    return NULL;
}

const clq_gguf_type *clqi_gguf_type_of_dtype(clq_dtype dtype)
{
    return &float_types[dtype];
}

clq_dtype clqi_gguf_type_dtype(const clq_gguf_type *type)
{
    for (clq_dtype dtype = CLQ_F32; dtype <= CLQ_BF16; dtype++) {
        if (type == &float_types[dtype])
            return dtype;
    }
    return CLQ_DTYPE_DEFAULT;
}

static clq_status measure(const char *name, const uint64_t *shape, clqi_gguf_tensor *tensor, clq_error *error)
{
    if (tensor->rank > CLQI_GGUF_MAX_RANK)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' has rank %u; the limit is %d", name, tensor->rank,
                         CLQI_GGUF_MAX_RANK);
    uint64_t extent = 1;
    tensor->rows = tensor->columns = 1;
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        tensor->rows *= tensor->columns;
        tensor->columns = tensor->shape[axis] = shape[axis];
        extent = clqi_multiply(extent, clqi_max(shape[axis], 1));
    }
    if (extent > MOST_VALUES)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' is past the limit of 2^40 values", name);
    if (tensor->columns % tensor->type->block_values)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' has rows of %" PRIu64 ", but %s has blocks of %u", name,
                         tensor->columns, tensor->type->name, tensor->type->block_values);
    tensor->row_bytes = tensor->columns / tensor->type->block_values * tensor->type->block_bytes;
    return CLQ_OK;
}

clq_status clqi_gguf_add(clqi_gguf *gguf, const char *name, const clq_gguf_type *type, uint32_t rank,
                         const uint64_t *shape, clq_error *error)
{
    if (strlen(name) > CLQI_GGUF_MAX_NAME_BYTES)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the name of tensor '%s' is past the limit of %d bytes", name,
                         CLQI_GGUF_MAX_NAME_BYTES);
    if (clqi_gguf_find(gguf, name))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "two tensors are named '%s'", name);
    if (gguf->count >= CLQI_MAX_TENSORS)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "there are more tensors than the limit of %d", CLQI_MAX_TENSORS);
    clqi_gguf_tensor tensor = {.type = type, .rank = rank};
    CLQI_TRY(measure(name, shape, &tensor, error));
    if (!gguf->tensors || gguf->count == gguf->capacity) {
        clqi_gguf_tensor *grown = realloc(gguf->tensors, (2 * gguf->capacity + 8) * sizeof *grown);
        if (!grown)
            return CLQI_OUT_OF_MEMORY(error);
        gguf->tensors = grown;
        gguf->capacity = 2 * gguf->capacity + 8;
    }
    if (!gguf->indices)
        gguf->indices = json_object();
    if (json_object_set_new_nocheck(gguf->indices, name, json_integer((json_int_t)gguf->count)) != 0)
        return CLQI_OUT_OF_MEMORY(error);
    tensor.name = json_object_iter_key(json_object_iter_at(gguf->indices, name));
    gguf->tensors[gguf->count++] = tensor;
    return CLQ_OK;
}

const clqi_gguf_tensor *clqi_gguf_find(const clqi_gguf *gguf, const char *name)
{
    const json_t *index = json_object_get(gguf->indices, name);
    return index ? &gguf->tensors[json_integer_value(index)] : NULL;
}

uint64_t clqi_gguf_alignment(const clqi_gguf_keys *keys)
{
    clqi_gguf_value_type type;
    uint64_t alignment = 0;
    if (!clqi_gguf_get_type(keys, "general.alignment", &type))
        return DEFAULT_ALIGNMENT;
    clqi_gguf_get_unsigned(keys, "general.alignment", &alignment);
    return type == CLQI_GGUF_U32 && (alignment & (alignment - 1)) == 0 ? alignment : 0;
}

void clqi_gguf_free(clqi_gguf *gguf)
{
    for (size_t i = 0; i < gguf->part_count; i++)
        free(gguf->parts[i].path);
    free(gguf->parts);
    free(gguf->tensors);
    json_decref(gguf->indices);
    clqi_gguf_keys_free(&gguf->keys);
    *gguf = (clqi_gguf){0};
}
