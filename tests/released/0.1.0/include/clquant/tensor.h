/* A view of an array in host or device memory. A tensor owns nothing. */
#ifndef CLQUANT_TENSOR_H
#define CLQUANT_TENSOR_H

#include "clquant/status.h"

#define CLQ_MAX_RANK 8

typedef enum clq_dtype {
    CLQ_DTYPE_DEFAULT = 0, /* in a tensor: there is no tensor */
    CLQ_F32 = 1,
    CLQ_F16 = 2,
    CLQ_BF16 = 3,
    CLQ_U8 = 4,
    CLQ_I8 = 5,
    CLQ_I32 = 6,
} clq_dtype;

/* Memory on a context's device; see context.h. */
typedef struct clq_buffer clq_buffer;

typedef struct clq_tensor {
    clq_dtype dtype;
    uint32_t rank;
    uint64_t shape[CLQ_MAX_RANK];
    uint64_t strides[CLQ_MAX_RANK]; /* in elements; all zero means row-major and dense */
    void *data;                     /* host memory, aligned to one element; or */
    clq_buffer *buffer;             /* device memory, from its first byte */
} clq_tensor;

/* "f32", "bf16" and so on; NULL for a value that is no dtype. */
CLQ_API const char *clq_dtype_name(clq_dtype dtype);
CLQ_API clq_status clq_dtype_parse(const char *name, clq_dtype *dtype, clq_error *error);

/* Bytes in one element; 0 for a value that is no dtype. */
CLQ_API size_t clq_dtype_size(clq_dtype dtype);

/* Bytes in a dense tensor of this dtype and shape; UINT64_MAX if that overflows. */
CLQ_API uint64_t clq_tensor_bytes(const clq_tensor *tensor);

#endif
