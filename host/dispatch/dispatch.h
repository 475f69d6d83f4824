/* Running an operation: choose a variant, check it before its first use, run it, verify the result. */
#ifndef CLQI_DISPATCH_DISPATCH_H
#define CLQI_DISPATCH_DISPATCH_H

#include "dispatch/operation.h"

/* An operand is either in host memory or in a buffer. */
typedef struct clqi_data {
    void *host;
    clq_buffer *buffer;
} clqi_data;

static inline clqi_data clqi_data_of(const clq_tensor *tensor)
{
    return (clqi_data){tensor->data, tensor->buffer};
}

/* Checks that the buffer belongs to the context and has at least `bytes`. */
clq_status clqi_buffer_check(const clq_context *context, const clq_buffer *buffer, const char *name, uint64_t bytes,
                             clq_error *error);

/* Returns where the host can reach the memory while the queue is idle, or NULL if it cannot. */
void *clqi_buffer_host(const clq_buffer *buffer);

/* A buffer of `context` with the contents of another context's, for reading only: the same memory where they share a
 * device, and otherwise a copy. Destroy it first. */
clq_status clqi_buffer_borrow(clq_context *context, const clq_buffer *original, clq_buffer **borrowed,
                              clq_error *error);

/* A variant with its tunables, built into a program. It belongs to its context. */
typedef struct clqi_build clqi_build;

/* A problem with its variant chosen and its weights packed. `parameters` must outlive it. */
typedef struct clqi_prepared {
    clq_context *context;
    const clqi_operation *operation;
    const void *parameters;
    const clqi_build *build; /* NULL on the reference */
    clqi_memory *packed;
} clqi_prepared;

/* Prepares, runs and releases. */
clq_status clqi_dispatch(clq_context *context, const clqi_operation *operation, const void *parameters,
                         const clqi_data *data, clq_error *error);

/* `data` needs only what a packer reads, in host memory. */
clq_status clqi_prepare(clq_context *context, const clqi_operation *operation, const void *parameters,
                        const clqi_data *data, clqi_prepared *prepared, clq_error *error);

/* `data` has every operand, the packed one too: verification reads the original. */
clq_status clqi_run(const clqi_prepared *prepared, const clqi_data *data, clq_error *error);

void clqi_release(clqi_prepared *prepared);

/* Between these two, a run on a discrete device does not wait if all its operands are buffers and it is not sampled.
 * The second waits for them all, and returns `status` if that is a failure. */
void clqi_defer_waits(clq_context *context);
clq_status clqi_finish_deferred(clq_context *context, clq_status status, clq_error *error);

#endif
