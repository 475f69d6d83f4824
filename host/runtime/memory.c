/* Device memory. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/opencl_api.h"

/* Takes over one reference to `object`. */
static clq_status hold(clqi_device *device, cl_mem object, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    *memory = malloc(sizeof **memory);
    if (!*memory) {
        device->cl.ReleaseMemObject(object);
        return CLQI_OUT_OF_MEMORY(error);
    }
    **memory = (clqi_memory){device, object, bytes};
    return CLQ_OK;
}

clq_status clqi_memory_wrap(clqi_device *device, void *host, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    CLQI_TRY(clqi_check_not_forked(error));
    if (bytes > device->traits.info.max_buffer_bytes)
        return CLQI_FAIL(error, CLQ_OUT_OF_MEMORY, "%" PRIu64 " bytes exceed the device's largest buffer, of %" PRIu64,
                         bytes, device->traits.info.max_buffer_bytes);
    cl_int code;
    const cl_mem_flags flags = CL_MEM_READ_WRITE | (host ? CL_MEM_USE_HOST_PTR : 0);
    cl_mem object = device->cl.CreateBuffer(device->context, flags, bytes, host, &code);
    CLQI_TRY(clqi_opencl_status(code, "clCreateBuffer", error));
    return hold(device, object, bytes, memory, error);
}

clq_status clqi_memory_create(clqi_device *device, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    return clqi_memory_wrap(device, NULL, bytes, memory, error);
}

clq_status clqi_memory_slice(clqi_memory *whole, uint64_t offset, uint64_t bytes, clqi_memory **memory,
                             clq_error *error)
{
    const cl_buffer_region region = {offset, bytes};
    cl_int code;
    cl_mem object = whole->device->cl.CreateSubBuffer(whole->object, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code);
    CLQI_TRY(clqi_opencl_status(code, "clCreateSubBuffer", error));
    return hold(whole->device, object, bytes, memory, error);
}

clq_status clqi_memory_adopt(clqi_device *device, void *opencl_memory, clqi_memory **memory, clq_error *error)
{
    size_t bytes = 0;
    cl_context context = NULL;
    cl_int code = device->cl.GetMemObjectInfo(opencl_memory, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    if (code == CL_SUCCESS)
        code = device->cl.GetMemObjectInfo(opencl_memory, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL);
    if (code != CL_SUCCESS || context != device->context)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the cl_mem is not a buffer of the queue's OpenCL context");
    CLQI_TRY(clqi_opencl_status(device->cl.RetainMemObject(opencl_memory), "clRetainMemObject", error));
    return hold(device, opencl_memory, bytes, memory, error);
}

void clqi_memory_release(clqi_memory *memory)
{
    if (memory && clqi_check_not_forked(NULL) == CLQ_OK)
        memory->device->cl.ReleaseMemObject(memory->object);
    free(memory);
}

uint64_t clqi_memory_bytes(const clqi_memory *memory)
{
    return memory->bytes;
}

void *clqi_memory_opencl(const clqi_memory *memory)
{
    return memory->object;
}

clq_status clqi_memory_write(clqi_memory *memory, uint64_t offset, const void *source, uint64_t bytes, clq_error *error)
{
    const clqi_device *device = memory->device;
    CLQI_TRY(clqi_check_not_forked(error));
    if (bytes == 0)
        return CLQ_OK;
    return clqi_opencl_status(
        device->cl.EnqueueWriteBuffer(device->queue, memory->object, CL_TRUE, offset, bytes, source, 0, NULL, NULL),
        "clEnqueueWriteBuffer", error);
}

clq_status clqi_memory_read(clqi_memory *memory, uint64_t offset, void *target, uint64_t bytes, clq_error *error)
{
    const clqi_device *device = memory->device;
    CLQI_TRY(clqi_check_not_forked(error));
    if (bytes == 0)
        return CLQ_OK;
    return clqi_opencl_status(
        device->cl.EnqueueReadBuffer(device->queue, memory->object, CL_TRUE, offset, bytes, target, 0, NULL, NULL),
        "clEnqueueReadBuffer", error);
}
