#include "dispatch/blas.h"

#include <inttypes.h>

#include "dispatch/context.h"

clq_status clqi_context_open_blas(clq_context *context, clqi_blas **blas, clq_error *error)
{
    return clqi_blas_open(context->device, CLQI_BLAS_LIBRARY, blas, error);
}

clq_status clqi_buffer_check(const clq_context *context, const clq_buffer *buffer, const char *name, uint64_t bytes,
                             clq_error *error)
{
    if (buffer->context != context)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the buffer for %s belongs to another context", name);
    if (buffer->bytes < bytes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the buffer for %s has %" PRIu64 " bytes, and needs %" PRIu64,
                         name, buffer->bytes, bytes);
    return CLQ_OK;
}

clq_status clqi_buffers_multiply(const clqi_blas *blas, const clqi_sgemm *shape, clq_buffer *a, clq_buffer *b,
                                 clq_buffer *c, clq_error *error)
{
    return clqi_blas_multiply(blas, shape, a->memory, b->memory, c->memory, error);
}
