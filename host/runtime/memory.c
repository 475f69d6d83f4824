/* Device memory. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "runtime/opencl_api.h"

/* Takes over one reference to `object`. */
static clq_status hold(clqi_device *device, cl_mem object, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    *memory = malloc(sizeof **memory);
    if (!*memory) {
        device->cl.ReleaseMemObject(object);
        return CLQI_OUT_OF_MEMORY(error);
    }
    **memory = (clqi_memory){.device = device, .object = object, .bytes = bytes};
    return CLQ_OK;
}

static clq_status check_size(const clqi_device *device, uint64_t bytes, clq_error *error)
{
    CLQI_TRY(clqi_check_not_forked(error));
    if (bytes > device->traits.info.max_buffer_bytes)
        return CLQI_FAIL(error, CLQ_OUT_OF_MEMORY, "%" PRIu64 " bytes exceed the device's largest buffer, of %" PRIu64,
                         bytes, device->traits.info.max_buffer_bytes);
    return CLQ_OK;
}

static clq_status create(clqi_device *device, cl_mem_flags flags, void *host, uint64_t bytes, clqi_memory **memory,
                         clq_error *error)
{
    cl_int code;
    cl_mem object = device->cl.CreateBuffer(device->context, CL_MEM_READ_WRITE | flags, bytes, host, &code);
    CLQI_TRY(clqi_allocation_status(code, "clCreateBuffer", error));
    CLQI_TRY(hold(device, object, bytes, memory, error));
    (*memory)->host = host;
    return CLQ_OK;
}

static clq_status keep_if_done(cl_int code, const char *call, clqi_memory **memory, clq_error *error)
{
    if (code != CL_SUCCESS) {
        clqi_memory_release(*memory);
        *memory = NULL;
    }
    return clqi_opencl_status(code, call, error);
}

clq_status clqi_memory_wrap(clqi_device *device, void *host, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    CLQI_TRY(check_size(device, bytes, error));
    return create(device, CL_MEM_USE_HOST_PTR, host, bytes, memory, error);
}

static void CL_CALLBACK free_host(cl_mem object, void *host)
{
    (void)object;
    free(host);
}

/* Our own memory is on huge pages, and can be read with no command. It lasts as long as the cl_mem, which a caller may
 * have retained. */
static clq_status create_shared(clqi_device *device, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    void *host = clqi_allocate(bytes);
    if (!host)
        return CLQI_OUT_OF_MEMORY(error);
    clq_status status = create(device, CL_MEM_USE_HOST_PTR, host, bytes, memory, error);
    if (status == CLQ_OK)
        status = keep_if_done(device->cl.SetMemObjectDestructorCallback((*memory)->object, free_host, host),
                              "clSetMemObjectDestructorCallback", memory, error);
    if (status != CLQ_OK)
        free(host);
    return status;
}

clq_status clqi_memory_create(clqi_device *device, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    CLQI_TRY(check_size(device, bytes, error));
    return device->traits.info.shares_host_memory ? create_shared(device, bytes, memory, error)
                                                  : create(device, 0, NULL, bytes, memory, error);
}

clq_status clqi_memory_pin(clqi_device *device, uint64_t bytes, clqi_memory **memory, clq_error *error)
{
    CLQI_TRY(check_size(device, bytes, error));
    CLQI_TRY(create(device, CL_MEM_ALLOC_HOST_PTR, NULL, bytes, memory, error));
    cl_int code;
    (*memory)->host = device->cl.EnqueueMapBuffer(device->queue, (*memory)->object, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                                  0, bytes, 0, NULL, NULL, &code);
    (*memory)->is_mapped = code == CL_SUCCESS;
    return keep_if_done(code, "clEnqueueMapBuffer", memory, error);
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
    if (memory && clqi_check_not_forked(NULL) == CLQ_OK) {
        const clqi_device *device = memory->device;
        if (memory->is_mapped) {
            device->cl.EnqueueUnmapMemObject(device->queue, memory->object, memory->host, 0, NULL, NULL);
            device->cl.Finish(device->queue);
        }
        device->cl.ReleaseMemObject(memory->object);
    }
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

void *clqi_memory_host(const clqi_memory *memory)
{
    return memory->host;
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
