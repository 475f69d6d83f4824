/* Finding the devices of every platform. */
#include <CL/cl_ext.h>
#include <pthread.h>
#include <string.h>

#include "base/size.h"
#include "runtime/opencl_api.h"
#include "runtime/signals.h"

enum {
    MAX_PLATFORMS = 16,
};

typedef struct device_list {
    cl_device_id ids[CLQI_MAX_DEVICES];
    clq_device_info infos[CLQI_MAX_DEVICES];
    size_t count;
} device_list;

static clq_status list_platform(const clqi_opencl *cl, cl_platform_id platform, device_list *list, clq_error *error)
{
    cl_device_id ids[CLQI_MAX_DEVICES];
    cl_uint count = 0;
    const cl_int code = cl->GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, CLQI_MAX_DEVICES, ids, &count);
    if (code != CL_SUCCESS)
        return code == CL_DEVICE_NOT_FOUND ? CLQ_OK : clqi_opencl_status(code, "clGetDeviceIDs", error);
    for (cl_uint i = 0; i < count && list->count < CLQI_MAX_DEVICES; i++) {
        clqi_traits traits;
        CLQI_TRY(clqi_traits_query(cl, ids[i], &traits, error));
        traits.info.index = (uint32_t)list->count;
        list->ids[list->count] = ids[i];
        list->infos[list->count++] = traits.info;
    }
    return CLQ_OK;
}

static clq_status explain_no_device(const clqi_opencl *cl, const cl_platform_id *platforms, size_t count,
                                    clq_error *error)
{
    for (size_t i = 0; i < count; i++) {
        char name[256] = "";
        if (cl->GetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name - 1, name, NULL) == CL_SUCCESS &&
            strcmp(name, CLQI_POCL_PLATFORM) == 0)
            return CLQI_FAIL(
                error, CLQ_NO_DEVICE,
                "PoCL is installed but offers no OpenCL device, as happens when it cannot write its cache. "
                "Set POCL_CACHE_DIR to a folder that you can write");
    }
    return CLQI_FAIL(error, CLQ_NO_DEVICE, "no OpenCL device was found. " CLQI_INSTALL_ADVICE);
}

/* A broken driver is an error only when it leaves no device at all. */
static clq_status list_platforms(clqi_opencl *cl, device_list *list, clq_error *error)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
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
    return failure != CLQ_OK ? failure : explain_no_device(cl, platforms, clqi_min(count, MAX_PLATFORMS), error);
}

static clq_status list_devices(clqi_opencl *cl, device_list *list, clq_error *error)
{
    /* While one thread lists PoCL's devices, it tells any other that there are none. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    list->count = 0;
    CLQI_TRY(clqi_opencl_load(cl, error));
    clqi_signals signals;
    pthread_mutex_lock(&one_at_a_time);
    clqi_signals_save(&signals);
    const clq_status status = list_platforms(cl, list, error);
    clqi_signals_restore(&signals);
    pthread_mutex_unlock(&one_at_a_time);
    return status;
}

clq_status clq_devices_list(clq_device_info *devices, size_t capacity, size_t *count, clq_error *error)
{
    if (!count || (!devices && capacity))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_devices_list() needs somewhere to put its answer");
    clqi_opencl cl;
    device_list list;
    const clq_status status = list_devices(&cl, &list, error);
    *count = list.count;
    for (size_t i = 0; i < clqi_min(list.count, capacity); i++)
        devices[i] = list.infos[i];
    return status == CLQ_NO_DEVICE ? CLQ_OK : status;
}

static void name_broken_driver(clq_error *error)
{
    clqi_text failures = {0};
    clqi_find_broken_drivers(&failures);
    if (failures.length)
        clqi_error_set(error, error->status, "%s. %.*s", error->message, (int)strcspn(failures.chars, "\n"),
                       failures.chars);
}

clq_status clqi_devices_choose(const char *text, uint64_t local_rank, clqi_choice *choice, clq_error *error)
{
    /* A mistyped name is wrong usage even where there is no driver. */
    if (clqi_choose_among(NULL, 0, text, local_rank, choice, error) == CLQ_INVALID_ARGUMENT)
        return CLQ_INVALID_ARGUMENT;
    clqi_opencl cl;
    device_list list;
    clq_status status = list_devices(&cl, &list, error);
    if (status == CLQ_OK)
        status = clqi_choose_among(list.infos, list.count, text, local_rank, choice, error);
    if (status == CLQ_NO_DEVICE && error)
        name_broken_driver(error);
    return status;
}

clq_status clqi_device_find(clqi_opencl *cl, uint32_t index, cl_device_id *id, clq_error *error)
{
    device_list list;
    CLQI_TRY(list_devices(cl, &list, error));
    if (index >= list.count)
        return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "device %u has disappeared", index);
    *id = list.ids[index];
    return CLQ_OK;
}
