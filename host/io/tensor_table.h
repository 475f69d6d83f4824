/* The tensors of a file: what its header says, or will say. */
#ifndef CLQI_IO_TENSOR_TABLE_H
#define CLQI_IO_TENSOR_TABLE_H

#include <jansson.h>

#include "base/error.h"
#include "clquant/tensor.h"

/* Every dtype that safetensors defines. */
typedef enum clqi_stored_dtype {
    CLQI_STORED_BOOL,
    CLQI_STORED_F4,
    CLQI_STORED_F6_E2M3,
    CLQI_STORED_F6_E3M2,
    CLQI_STORED_U8,
    CLQI_STORED_I8,
    CLQI_STORED_F8_E5M2,
    CLQI_STORED_F8_E4M3,
    CLQI_STORED_F8_E8M0,
    CLQI_STORED_F8_E4M3FNUZ,
    CLQI_STORED_F8_E5M2FNUZ,
    CLQI_STORED_I16,
    CLQI_STORED_U16,
    CLQI_STORED_F16,
    CLQI_STORED_BF16,
    CLQI_STORED_I32,
    CLQI_STORED_U32,
    CLQI_STORED_F32,
    CLQI_STORED_C64,
    CLQI_STORED_F64,
    CLQI_STORED_I64,
    CLQI_STORED_U64,
    CLQI_STORED_DTYPE_COUNT,
} clqi_stored_dtype;

/* Returns the name that a safetensors header uses, such as "BF16". */
const char *clqi_stored_dtype_name(clqi_stored_dtype dtype);
bool clqi_stored_dtype_find(const char *name, clqi_stored_dtype *dtype);
uint32_t clqi_stored_dtype_bits(clqi_stored_dtype dtype);

/* Returns CLQ_DTYPE_DEFAULT for a dtype that a clq_tensor cannot have. */
clq_dtype clqi_stored_dtype_native(clqi_stored_dtype dtype);
clqi_stored_dtype clqi_stored_dtype_of(clq_dtype dtype);

typedef struct clqi_stored_tensor {
    const char *name;
    clqi_stored_dtype dtype;
    uint32_t rank;
    uint64_t shape[CLQ_MAX_RANK];
    uint64_t count;  /* of elements */
    uint64_t bytes;  /* in the file */
    uint64_t offset; /* from the file's first byte; it need not be aligned */
} clqi_stored_tensor;

/* Starts as {0}. */
typedef struct clqi_tensor_table {
    clqi_stored_tensor *tensors;
    size_t count;
    size_t capacity;
    json_t *indices;  /* by name */
    json_t *metadata; /* an object of strings, or NULL */
} clqi_tensor_table;

/* Appends a tensor, copying its name and working out its count and bytes. Refuses a repeated name, and anything past
 * io/limits.h. It may move table->tensors. */
clq_status clqi_tensor_table_add(clqi_tensor_table *table, const char *name, clqi_stored_dtype dtype, uint32_t rank,
                                 const uint64_t *shape, clq_error *error);

/* Returns NULL if there is none. It takes constant time. */
const clqi_stored_tensor *clqi_tensor_table_find(const clqi_tensor_table *table, const char *name);

clq_status clqi_tensor_table_set_metadata(clqi_tensor_table *table, const char *key, const char *value,
                                          clq_error *error);

/* Returns NULL if there is none. */
const char *clqi_tensor_table_metadata(const clqi_tensor_table *table, const char *key);

void clqi_tensor_table_free(clqi_tensor_table *table);

/* Returns a tensor with the stored one's shape and native dtype, and no memory. */
clq_tensor clqi_stored_tensor_view(const clqi_stored_tensor *tensor);

#endif
