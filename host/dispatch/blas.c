#include "dispatch/blas.h"

#include "dispatch/context.h"

clq_status clqi_context_open_blas(clq_context *context, clqi_blas **blas, clq_error *error)
{
    return clqi_blas_open(context->device, CLQI_BLAS_LIBRARY, blas, error);
}

clq_status clqi_buffers_multiply(const clqi_blas *blas, const clqi_sgemm *shape, clq_buffer *a, clq_buffer *b,
                                 clq_buffer *c, clq_error *error)
{
    return clqi_blas_multiply(blas, shape, a->memory, b->memory, c->memory, error);
}
