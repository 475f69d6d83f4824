#include "io/tensor_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "io/limits.h"

#define DTYPE(name, bits, native) [CLQI_STORED_##name] = {#name, bits, native}

static const struct {
    const char *name;
    uint32_t bits;
    clq_dtype native;
} dtypes[CLQI_STORED_DTYPE_COUNT] = {
    DTYPE(BOOL, 8, 0),    DTYPE(F4, 4, 0),          DTYPE(F6_E2M3, 6, 0),      DTYPE(F6_E3M2, 6, 0),
    DTYPE(U8, 8, CLQ_U8), DTYPE(I8, 8, CLQ_I8),     DTYPE(F8_E5M2, 8, 0),      DTYPE(F8_E4M3, 8, 0),
    DTYPE(F8_E8M0, 8, 0), DTYPE(F8_E4M3FNUZ, 8, 0), DTYPE(F8_E5M2FNUZ, 8, 0),  DTYPE(I16, 16, 0),
    DTYPE(U16, 16, 0),    DTYPE(F16, 16, CLQ_F16),  DTYPE(BF16, 16, CLQ_BF16), DTYPE(I32, 32, CLQ_I32),
    DTYPE(U32, 32, 0),    DTYPE(F32, 32, CLQ_F32),  DTYPE(C64, 64, 0),         DTYPE(F64, 64, 0),
    DTYPE(I64, 64, 0),    DTYPE(U64, 64, 0),
};

const char *clqi_stored_dtype_name(clqi_stored_dtype dtype)
{
    return dtypes[dtype].name;
}

bool clqi_stored_dtype_find(const char *name, clqi_stored_dtype *dtype)
{
    for (size_t i = 0; i < CLQI_COUNT(dtypes); i++) {
        if (strcmp(name, dtypes[i].name) == 0) {
            *dtype = (clqi_stored_dtype)i;
            return true;
        }
    }
    return false;
}

uint32_t clqi_stored_dtype_bits(clqi_stored_dtype dtype)
{
    return dtypes[dtype].bits;
}

clq_dtype clqi_stored_dtype_native(clqi_stored_dtype dtype)
{
    return dtypes[dtype].native;
}

clqi_stored_dtype clqi_stored_dtype_of(clq_dtype dtype)
{
    for (size_t i = 0; i < CLQI_COUNT(dtypes); i++)
        if (dtypes[i].native == dtype)
            return (clqi_stored_dtype)i;
    return CLQI_STORED_U8;
}

clq_tensor clqi_stored_tensor_view(const clqi_stored_tensor *tensor)
{
    clq_tensor view = {.dtype = clqi_stored_dtype_native(tensor->dtype), .rank = tensor->rank};
    memcpy(view.shape, tensor->shape, sizeof view.shape);
    return view;
}

static clq_status measure(const char *name, const uint64_t *shape, clqi_stored_tensor *tensor, clq_error *error)
{
    if (tensor->rank > CLQ_MAX_RANK)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' has rank %u; the limit is %d", name, tensor->rank,
                         CLQ_MAX_RANK);
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = shape[axis];
    const clq_tensor view = clqi_stored_tensor_view(tensor);
    if (clqi_tensor_check_shape(&view, name, NULL) != CLQ_OK)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the size of tensor '%s' overflows", name);
    tensor->count = clqi_tensor_count(&view);
    const uint64_t bits = tensor->count * dtypes[tensor->dtype].bits;
    if (bits % 8)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' does not end on a whole byte", name);
    tensor->bytes = bits / 8;
    return CLQ_OK;
}

static clq_status make_room(clqi_tensor_table *table, clq_error *error)
{
    if (table->count >= CLQI_MAX_TENSORS)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "there are more tensors than the limit of %d", CLQI_MAX_TENSORS);
    if (!table->tensors || table->count == table->capacity) {
        const size_t capacity = 2 * table->capacity + 8;
        clqi_stored_tensor *grown = realloc(table->tensors, capacity * sizeof *grown);
        if (!grown)
            return CLQI_OUT_OF_MEMORY(error);
        table->tensors = grown;
        table->capacity = capacity;
    }
    if (!table->indices)
        table->indices = json_object();
    return table->indices ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

clq_status clqi_tensor_table_add(clqi_tensor_table *table, const char *name, clqi_stored_dtype dtype, uint32_t rank,
                                 const uint64_t *shape, clq_error *error)
{
    if (strlen(name) > CLQI_MAX_NAME_BYTES)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the name of tensor '%.40s...' is past the limit of %d bytes", name,
                         CLQI_MAX_NAME_BYTES);
    if (clqi_tensor_table_find(table, name))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "two tensors are named '%s'", name);
    clqi_stored_tensor tensor = {.dtype = dtype, .rank = rank};
    CLQI_TRY(measure(name, shape, &tensor, error));
    CLQI_TRY(make_room(table, error));
    if (json_object_set_new_nocheck(table->indices, name, json_integer((json_int_t)table->count)) != 0)
        return CLQI_OUT_OF_MEMORY(error);
    /* Jansson never moves a key. */
    tensor.name = json_object_iter_key(json_object_iter_at(table->indices, name));
    table->tensors[table->count++] = tensor;
    return CLQ_OK;
}

const clqi_stored_tensor *clqi_tensor_table_find(const clqi_tensor_table *table, const char *name)
{
    const json_t *index = json_object_get(table->indices, name);
    return index ? &table->tensors[json_integer_value(index)] : NULL;
}

clq_status clqi_tensor_table_set_metadata(clqi_tensor_table *table, const char *key, const char *value,
                                          clq_error *error)
{
    if (!table->metadata)
        table->metadata = json_object();
    return json_object_set_new(table->metadata, key, json_string(value)) == 0 ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

const char *clqi_tensor_table_metadata(const clqi_tensor_table *table, const char *key)
{
    return json_string_value(json_object_get(table->metadata, key));
}

void clqi_tensor_table_free(clqi_tensor_table *table)
{
    free(table->tensors);
    json_decref(table->indices);
    json_decref(table->metadata);
    *table = (clqi_tensor_table){0};
}
