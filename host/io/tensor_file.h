/* Reading tensors from a safetensors, .npy or headerless file, in pieces. */
#ifndef CLQI_IO_TENSOR_FILE_H
#define CLQI_IO_TENSOR_FILE_H

#include "io/file.h"
#include "io/tensor_table.h"

typedef enum clqi_file_format {
    CLQI_FORMAT_SAFETENSORS,
    CLQI_FORMAT_NPY,
    CLQI_FORMAT_RAW,
} clqi_file_format;

/* What a file does not say of itself. */
typedef struct clqi_tensor_hints {
    const char *name; /* of a .npy or headerless file's one tensor; NULL means "input" */
    /* A headerless file's elements. Without a dtype, such a file is refused. With rank 0 it is a vector. */
    clq_dtype dtype;
    uint32_t rank;
    const uint64_t *shape;
} clqi_tensor_hints;

/* {0} is closed. */
typedef struct clqi_tensor_file {
    clqi_file file;
    clqi_file_format format;
    clqi_tensor_table table;
    bool big_endian;
    bool fortran_order;
} clqi_tensor_file;

/* Whether it ends with .safetensors, .npy or .bin. */
bool clqi_is_tensor_file_name(const char *path);

/* Whether the name promises a tensor format that clquant does not write. */
bool clqi_is_foreign_file_name(const char *path);

/* The format is that of the suffix .safetensors or .npy, or else of the first bytes. With a dtype in the hints, only
 * a suffix makes a file safetensors. `hints` may be NULL. The file is left closed on failure. */
clq_status clqi_tensor_file_open(const char *path, const clqi_tensor_hints *hints, clqi_tensor_file *file,
                                 clq_error *error);
void clqi_tensor_file_close(clqi_tensor_file *file);

/* Reads `bytes` from `offset` of the tensor as it would lie little-endian and row-major. Both are whole elements. */
clq_status clqi_tensor_file_read(const clqi_tensor_file *file, const clqi_stored_tensor *tensor, uint64_t offset,
                                 void *target, uint64_t bytes, clq_error *error);

/* Returns the dtype that clqi_tensor_file_read_floats() gives. F64 becomes f32, and a tensor that is not F64, F32, F16
 * or BF16 gives CLQ_DTYPE_DEFAULT. */
clq_dtype clqi_stored_float_dtype(const clqi_stored_tensor *tensor);

/* Reads `count` elements of a float tensor, from the row-major index `first`. F64 is rounded to nearest f32. */
clq_status clqi_tensor_file_read_floats(const clqi_tensor_file *file, const clqi_stored_tensor *tensor, uint64_t first,
                                        void *target, uint64_t count, clq_error *error);

#endif
