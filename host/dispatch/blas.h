/* Float GEMM on a context's buffers. */
#ifndef CLQI_DISPATCH_BLAS_H
#define CLQI_DISPATCH_BLAS_H

#include "dispatch/dispatch.h"
#include "runtime/blas.h"

/* The context must have a device. Close the result with clqi_blas_close(). */
clq_status clqi_context_open_blas(clq_context *context, clqi_blas **blas, clq_error *error);

clq_status clqi_buffers_multiply(const clqi_blas *blas, const clqi_sgemm *shape, clq_buffer *a, clq_buffer *b,
                                 clq_buffer *c, clq_error *error);

#endif
