/* For callers who already use OpenCL: run clquant on their queue and their buffers. */
#ifndef CLQUANT_OPENCL_H
#define CLQUANT_OPENCL_H

#include <CL/cl.h>

#include "clquant/context.h"

/* Retains `queue`, which must be in-order. options->device is ignored. */
CLQ_API clq_status clq_context_from_queue(cl_command_queue queue, const clq_context_options *options,
                                          clq_context **context, clq_error *error);

/* The context's queue, not retained; NULL on the reference. */
CLQ_API cl_command_queue clq_context_queue(const clq_context *context);

/* Retains `memory`, which must belong to the queue's OpenCL context. */
CLQ_API clq_status clq_buffer_from_opencl(clq_context *context, cl_mem memory, clq_buffer **buffer, clq_error *error);

/* The buffer's OpenCL object, not retained; NULL on the reference. */
CLQ_API cl_mem clq_buffer_opencl(const clq_buffer *buffer);

#endif
