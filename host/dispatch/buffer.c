/* clq_buffer: device memory, or plain memory on the reference. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "clquant/opencl.h"
#include "dispatch/context.h"

/* Moves `filled` to the heap, or releases what it holds. */
static clq_status publish(clq_buffer filled, clq_buffer **buffer, clq_error *error)
{
    *buffer = filled.memory || filled.host ? malloc(sizeof filled) : NULL;
    if (*buffer) {
        **buffer = filled;
        return CLQ_OK;
    }
    clqi_memory_release(filled.memory);
    free(filled.host);
    return CLQI_OUT_OF_MEMORY(error);
}

clq_status clq_buffer_create(clq_context *context, uint64_t bytes, clq_buffer **buffer, clq_error *error)
{
    if (!context || !buffer)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_buffer_create() needs a context and a place for the buffer");
    clq_buffer filled = {.context = context, .bytes = bytes};
    if (context->device)
        CLQI_TRY(clqi_memory_create(context->device, clqi_max(bytes, 1), &filled.memory, error));
    else
        filled.host = clqi_allocate(bytes);
    return publish(filled, buffer, error);
}

clq_status clq_buffer_from_opencl(clq_context *context, cl_mem memory, clq_buffer **buffer, clq_error *error)
{
    if (!context || !context->device || !memory || !buffer)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_buffer_from_opencl() needs an OpenCL device and a cl_mem");
    clq_buffer filled = {.context = context};
    CLQI_TRY(clqi_memory_adopt(context->device, memory, &filled.memory, error));
    filled.bytes = clqi_memory_bytes(filled.memory);
    return publish(filled, buffer, error);
}

cl_mem clq_buffer_opencl(const clq_buffer *buffer)
{
    return buffer->memory ? clqi_memory_opencl(buffer->memory) : NULL;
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

static clq_status check_range(const clq_buffer *buffer, uint64_t offset, const void *host, uint64_t bytes,
                              clq_error *error)
{
    if (!buffer || !host)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a transfer needs a buffer and host memory");
    if (clqi_add(offset, bytes) > buffer->bytes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%" PRIu64 " bytes at %" PRIu64 " overrun a buffer of %" PRIu64,
                         bytes, offset, buffer->bytes);
    return CLQ_OK;
}

clq_status clq_buffer_write(clq_buffer *buffer, uint64_t offset, const void *source, uint64_t bytes, clq_error *error)
{
    CLQI_TRY(check_range(buffer, offset, source, bytes, error));
    if (buffer->memory)
        return clqi_memory_write(buffer->memory, offset, source, bytes, error);
    memcpy((char *)buffer->host + offset, source, bytes);
    return CLQ_OK;
}

clq_status clq_buffer_read(const clq_buffer *buffer, uint64_t offset, void *target, uint64_t bytes, clq_error *error)
{
    CLQI_TRY(check_range(buffer, offset, target, bytes, error));
    if (buffer->memory)
        return clqi_memory_read(buffer->memory, offset, target, bytes, error);
    memcpy(target, (const char *)buffer->host + offset, bytes);
    return CLQ_OK;
}

void clq_buffer_destroy(clq_buffer *buffer)
{
    if (!buffer)
        return;
    if (!buffer->is_borrowed) {
        clqi_memory_release(buffer->memory);
        free(buffer->host);
    }
    free(buffer);
}

void *clqi_buffer_host(const clq_buffer *buffer)
{
    return buffer->memory ? clqi_memory_host(buffer->memory) : buffer->host;
}

clq_status clqi_buffer_borrow(clq_context *context, const clq_buffer *original, clq_buffer **borrowed, clq_error *error)
{
    if (context->owner == original->context->owner) {
        *borrowed = malloc(sizeof **borrowed);
        if (!*borrowed)
            return CLQI_OUT_OF_MEMORY(error);
        **borrowed = (clq_buffer){context, original->bytes, original->memory, original->host, .is_borrowed = true};
        return CLQ_OK;
    }
    CLQI_TRY(clq_buffer_create(context, original->bytes, borrowed, error));
    void *copy = clqi_allocate(original->bytes);
    clq_status status = copy ? clq_buffer_read(original, 0, copy, original->bytes, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = clq_buffer_write(*borrowed, 0, copy, original->bytes, error);
    free(copy);
    if (status != CLQ_OK) {
        clq_buffer_destroy(*borrowed);
        *borrowed = NULL;
    }
    return status;
}
