/* CLBlast, opened at run time so that the library also loads where there is none. */
#ifndef CLQI_RUNTIME_BLAS_H
#define CLQI_RUNTIME_BLAS_H

#include "runtime/runtime.h"

#define CLQI_BLAS_LIBRARY "libclblast.so.1"

typedef struct clqi_blas clqi_blas;

/* `count` products C = A x B', where each A is [rows, depth] and each B [columns, depth], dense and one after another.
 * The rest places the rows of C, in elements. */
typedef struct clqi_sgemm {
    uint64_t count, rows, columns, depth;
    uint64_t first, row_step, matrix_step;
} clqi_sgemm;

/* Returns CLQ_UNSUPPORTED, and says what to install, if `library` is missing. */
clq_status clqi_blas_open(const clqi_device *device, const char *library, clqi_blas **blas, clq_error *error);
void clqi_blas_close(clqi_blas *blas);

/* Waits for the device, even after a failure. What C held before does not matter. */
clq_status clqi_blas_multiply(const clqi_blas *blas, const clqi_sgemm *shape, clqi_memory *a, clqi_memory *b,
                              clqi_memory *c, clq_error *error);

#endif
