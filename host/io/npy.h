/* NumPy's .npy header, versions 1 to 3. */
#ifndef CLQI_IO_NPY_H
#define CLQI_IO_NPY_H

#include "io/tensor_table.h"

typedef struct clqi_npy_header {
    clqi_stored_dtype dtype; /* two opaque bytes are BF16: that is how NumPy saves ml_dtypes' bfloat16 */
    uint32_t rank;
    uint64_t shape[CLQ_MAX_RANK];
    bool big_endian;
    bool fortran_order;
    uint64_t data_offset;
} clqi_npy_header;

bool clqi_npy_has_magic(const void *start, size_t bytes);

/* `start` is the first `bytes` of a file, and holds at least its header. */
clq_status clqi_npy_parse(const void *start, size_t bytes, clqi_npy_header *header, clq_error *error);

/* Formats the header of a little-endian, row-major array. Release it with free(). */
clq_status clqi_npy_format(const clq_tensor *tensor, char **header, size_t *bytes, clq_error *error);

#endif
