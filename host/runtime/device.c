/* Opening a device: its OpenCL context and its queue. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "runtime/opencl_api.h"
#include "runtime/signals.h"

static clq_status apply_simulation(clqi_device *device, const char *simulate, clq_error *error)
{
    static const char *const names[] = {"discrete", "inexact-float"};
    clqi_text list = {0};
    char *rest = NULL;
    clqi_text_append(&list, "%s", simulate ? simulate : "");
    for (const char *name = strtok_r(list.chars, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        size_t index;
        CLQI_TRY(clqi_parse_name("simulation", name, names, CLQI_COUNT(names), &index, error));
        if (index == 0) {
            device->traits.info.shares_host_memory = false;
        } else {
            device->flushes_subnormals = true;
            device->traits.info.exact_float = false;
            device->traits.info.fp64 = false;
        }
    }
    return CLQ_OK;
}

static clq_status create_queue(clqi_device *device, clq_error *error)
{
    cl_int code;
    device->queue = device->cl.CreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &code);
    device->has_profiling = true;
    return clqi_opencl_status(code, "clCreateCommandQueue", error);
}

static clq_status create_context(clqi_device *device, clq_error *error)
{
    CLQI_TRY(clqi_check_usable(&device->cl, device->id, error));
    cl_int code;
    device->context = device->cl.CreateContext(NULL, 1, &device->id, clqi_keep_driver_message, NULL, &code);
    if (code != CL_SUCCESS)
        return CLQI_FAIL(error, code == CL_OUT_OF_HOST_MEMORY ? CLQ_OUT_OF_MEMORY : CLQ_DEVICE_ERROR,
                         "it does not open, as when another program holds it or fills its memory (clCreateContext gave "
                         "OpenCL error %d)",
                         code);
    clqi_spread_workers(device);
    return create_queue(device, error);
}

static clq_status open_listed(clqi_device *device, uint32_t index, clq_error *error)
{
    CLQI_TRY(clqi_device_find(&device->cl, index, &device->id, error));
    CLQI_TRY(clqi_traits_query(&device->cl, device->id, &device->traits, error));
    device->traits.info.index = index;
    const clq_status status = create_context(device, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "device %u (%s)", index, device->traits.info.name);
    return status;
}

static clq_status ask_queue(const clqi_opencl *cl, cl_command_queue queue, cl_command_queue_info what, void *answer,
                            size_t bytes, clq_error *error)
{
    return clqi_opencl_status(cl->GetCommandQueueInfo(queue, what, bytes, answer, NULL), "clGetCommandQueueInfo",
                              error);
}

static clq_status open_on_queue(clqi_device *device, cl_command_queue queue, clq_error *error)
{
    clqi_opencl *cl = &device->cl;
    cl_command_queue_properties properties;
    cl_context context;
    CLQI_TRY(clqi_opencl_load(cl, error));
    CLQI_TRY(ask_queue(cl, queue, CL_QUEUE_PROPERTIES, &properties, sizeof properties, error));
    CLQI_TRY(ask_queue(cl, queue, CL_QUEUE_CONTEXT, &context, sizeof(cl_context), error));
    CLQI_TRY(ask_queue(cl, queue, CL_QUEUE_DEVICE, &device->id, sizeof(cl_device_id), error));
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the queue is out-of-order; clquant needs an in-order one");
    CLQI_TRY(clqi_opencl_status(cl->RetainContext(context), "clRetainContext", error));
    device->context = context;
    CLQI_TRY(clqi_opencl_status(cl->RetainCommandQueue(queue), "clRetainCommandQueue", error));
    device->queue = queue;
    device->has_profiling = properties & CL_QUEUE_PROFILING_ENABLE;
    return clqi_traits_query(cl, device->id, &device->traits, error);
}

static clq_status keep_if_open(clq_status status, clqi_device *device, clqi_device **opened)
{
    if (status == CLQ_OK)
        *opened = device;
    else
        clqi_device_close(device);
    return status;
}

static clq_status open_device(uint32_t index, cl_command_queue queue, const char *simulate, clqi_device **opened,
                              clq_error *error)
{
    clqi_device *device = calloc(1, sizeof *device);
    if (!device)
        return CLQI_OUT_OF_MEMORY(error);
    device->original = device;
    clqi_signals signals;
    clqi_signals_save(&signals);
    const clq_status status = queue ? open_on_queue(device, queue, error) : open_listed(device, index, error);
    clqi_signals_restore(&signals);
    return keep_if_open(status == CLQ_OK ? apply_simulation(device, simulate, error) : status, device, opened);
}

clq_status clqi_device_open(uint32_t index, const char *simulate, clqi_device **device, clq_error *error)
{
    return open_device(index, NULL, simulate, device, error);
}

clq_status clqi_device_adopt(void *opencl_queue, const char *simulate, clqi_device **device, clq_error *error)
{
    return open_device(0, opencl_queue, simulate, device, error);
}

clq_status clqi_device_clone(const clqi_device *original, clqi_device **cloned, clq_error *error)
{
    CLQI_TRY(clqi_check_not_forked(error));
    clqi_device *device = malloc(sizeof *device);
    if (!device)
        return CLQI_OUT_OF_MEMORY(error);
    *device = *original;
    device->pending = (clqi_pending){0};
    return keep_if_open(create_queue(device, error), device, cloned);
}

void clqi_device_close(clqi_device *device)
{
    if (device && clqi_check_not_forked(NULL) == CLQ_OK) {
        if (device->queue)
            device->cl.ReleaseCommandQueue(device->queue);
        if (device->context && device->original == device)
            device->cl.ReleaseContext(device->context);
    }
    free(device);
}

const clqi_traits *clqi_device_traits(const clqi_device *device)
{
    return &device->traits;
}

void *clqi_device_queue(const clqi_device *device)
{
    return device->queue;
}
