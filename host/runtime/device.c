/* Finding, choosing and opening a device. */
#include <CL/cl_ext.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "runtime/opencl_api.h"
#include "runtime/signals.h"

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 64,
};

typedef struct device_list {
    cl_device_id ids[MAX_DEVICES];
    clq_device_info infos[MAX_DEVICES];
    size_t count;
} device_list;

static clq_status list_platform(const clqi_opencl *cl, cl_platform_id platform, device_list *list, clq_error *error)
{
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    const cl_int code = cl->GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count);
    if (code != CL_SUCCESS)
        return code == CL_DEVICE_NOT_FOUND ? CLQ_OK : clqi_opencl_status(code, "clGetDeviceIDs", error);
    for (cl_uint i = 0; i < count && list->count < MAX_DEVICES; i++) {
        clqi_traits traits;
        CLQI_TRY(clqi_traits_query(cl, ids[i], &traits, error));
        traits.info.index = (uint32_t)list->count;
        list->ids[list->count] = ids[i];
        list->infos[list->count++] = traits.info;
    }
    return CLQ_OK;
}

/* A broken driver is an error only when it leaves no device at all. */
static clq_status list_devices(clqi_opencl *cl, device_list *list, clq_error *error)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    list->count = 0;
    CLQI_TRY(clqi_opencl_load(cl, error));
    const cl_int code = cl->GetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (code != CL_PLATFORM_NOT_FOUND_KHR)
        CLQI_TRY(clqi_opencl_status(code, "clGetPlatformIDs", error));
    clq_status failure = CLQ_OK;
    for (cl_uint i = 0; i < clqi_min(count, MAX_PLATFORMS); i++) {
        const clq_status status = list_platform(cl, platforms[i], list, error);
        failure = status != CLQ_OK ? status : failure;
    }
    if (list->count > 0)
        return CLQ_OK;
    return failure != CLQ_OK ? failure : CLQI_FAIL(error, CLQ_NO_DEVICE, "no OpenCL device was found");
}

clq_status clq_devices_list(clq_device_info *devices, size_t capacity, size_t *count, clq_error *error)
{
    if (!count || (!devices && capacity))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_devices_list() needs somewhere to put its answer");
    clqi_opencl cl;
    device_list list;
    clqi_signals signals;
    clqi_signals_save(&signals);
    const clq_status status = list_devices(&cl, &list, error);
    clqi_signals_restore(&signals);
    *count = list.count;
    for (size_t i = 0; i < clqi_min(list.count, capacity); i++)
        devices[i] = list.infos[i];
    return status == CLQ_NO_DEVICE ? CLQ_OK : status;
}

/* Compute units do not compare across vendors, but they do tell a discrete GPU from the integrated one beside it. */
static const clq_device_info *largest_of_kind(const device_list *list, clq_device_kind kind)
{
    const clq_device_info *best = NULL;
    for (const clq_device_info *info = list->infos; info < list->infos + list->count; info++)
        if (info->kind == kind && (!best || info->compute_units > best->compute_units))
            best = info;
    return best;
}

static bool is_index(const char *choice)
{
    return isdigit((unsigned char)choice[0]) && choice[strspn(choice, "0123456789")] == '\0';
}

static const clq_device_info *choose(const device_list *list, const char *choice)
{
    if (is_index(choice)) {
        const unsigned long index = strtoul(choice, NULL, 10);
        return index < list->count ? &list->infos[index] : NULL;
    }
    const clq_device_info *gpu = largest_of_kind(list, CLQ_DEVICE_GPU);
    const clq_device_info *cpu = largest_of_kind(list, CLQ_DEVICE_CPU);
    if (strcmp(choice, "auto") == 0)
        return gpu ? gpu : cpu ? cpu : &list->infos[0];
    return strcmp(choice, "gpu") == 0 ? gpu : cpu;
}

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

static clq_status open_chosen(clqi_device *device, const char *choice, clq_error *error)
{
    if (!is_index(choice) && strcmp(choice, "auto") != 0 && strcmp(choice, "cpu") != 0 && strcmp(choice, "gpu") != 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "unknown device '%s'; choose from auto, cpu, gpu, reference, or an index", choice);
    device_list list;
    CLQI_TRY(list_devices(&device->cl, &list, error));
    const clq_device_info *chosen = choose(&list, choice);
    if (!chosen)
        return CLQI_FAIL(error, CLQ_NO_DEVICE, "there is no device '%s' among the %zu that 'clquant devices' lists",
                         choice, list.count);
    device->id = list.ids[chosen->index];
    CLQI_TRY(clqi_traits_query(&device->cl, device->id, &device->traits, error));
    device->traits.info.index = chosen->index;

    cl_int code;
    device->context = device->cl.CreateContext(NULL, 1, &device->id, NULL, NULL, &code);
    CLQI_TRY(clqi_opencl_status(code, "clCreateContext", error));
    device->queue = device->cl.CreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &code);
    device->has_profiling = true;
    return clqi_opencl_status(code, "clCreateCommandQueue", error);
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

static clq_status open_device(const char *choice, cl_command_queue queue, const char *simulate, clqi_device **opened,
                              clq_error *error)
{
    clqi_device *device = calloc(1, sizeof *device);
    if (!device)
        return CLQI_OUT_OF_MEMORY(error);
    clqi_signals signals;
    clqi_signals_save(&signals);
    clq_status status = choice ? open_chosen(device, choice, error) : open_on_queue(device, queue, error);
    clqi_signals_restore(&signals);
    if (status == CLQ_OK)
        status = apply_simulation(device, simulate, error);
    if (status == CLQ_OK)
        *opened = device;
    else
        clqi_device_close(device);
    return status;
}

clq_status clqi_device_open(const char *choice, const char *simulate, clqi_device **device, clq_error *error)
{
    return open_device(choice, NULL, simulate, device, error);
}

clq_status clqi_device_adopt(void *opencl_queue, const char *simulate, clqi_device **device, clq_error *error)
{
    return open_device(NULL, opencl_queue, simulate, device, error);
}

void clqi_device_close(clqi_device *device)
{
    if (device && clqi_check_not_forked(NULL) == CLQ_OK) {
        if (device->queue)
            device->cl.ReleaseCommandQueue(device->queue);
        if (device->context)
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
