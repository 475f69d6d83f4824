#include "runtime/opencl_api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"

static _Atomic pid_t first_user;

clq_status clqi_check_not_forked(clq_error *error)
{
    const pid_t user = atomic_load(&first_user);
    if (user == 0 || user == getpid())
        return CLQ_OK;
    return CLQI_FAIL(error, CLQ_DEVICE_ERROR,
                     "this process was forked after OpenCL started, and OpenCL does not survive that; start it afresh "
                     "(in Python, with the 'spawn' method), or use the device 'reference'");
}

bool clqi_opencl_has_started(void)
{
    return atomic_load(&first_user) != 0;
}

#define FUNCTION_ROW(name) {"cl" #name, offsetof(clqi_opencl, name)},

clq_status clqi_opencl_load(clqi_opencl *cl, clq_error *error)
{
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {CLQI_OPENCL_FUNCTIONS(FUNCTION_ROW)};

    CLQI_TRY(clqi_check_not_forked(error));
    /* The loader is never closed, because drivers leave threads running. */
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!loader)
        return CLQI_FAIL(error, CLQ_NO_DEVICE, "there is no OpenCL loader (libOpenCL.so.1). " CLQI_INSTALL_ADVICE);
    atomic_store(&first_user, getpid());
    for (size_t i = 0; i < CLQI_COUNT(functions); i++) {
        /* A preloaded library goes first, as it would if we were linked: simulators and tracers rely on that. */
        void *function = dlsym(RTLD_DEFAULT, functions[i].name);
        if (!function)
            function = dlsym(loader, functions[i].name);
        if (!function)
            return CLQI_FAIL(error, CLQ_NO_DEVICE, "libOpenCL.so.1 lacks %s", functions[i].name);
        memcpy((char *)cl + functions[i].offset, &function, sizeof function);
    }
    return CLQ_OK;
}

/* It is not the device's, because a driver may call back after the device is closed. */
static struct {
    pthread_mutex_t lock;
    char text[400];
} driver_message = {.lock = PTHREAD_MUTEX_INITIALIZER};

void CL_CALLBACK clqi_keep_driver_message(const char *message, const void *details, size_t detail_bytes, void *user)
{
    (void)details, (void)detail_bytes, (void)user;
    pthread_mutex_lock(&driver_message.lock);
    snprintf(driver_message.text, sizeof driver_message.text, "%.*s", message ? (int)strcspn(message, "\n") : 0,
             message ? message : "");
    pthread_mutex_unlock(&driver_message.lock);
}

static clq_status fail(clq_status status, const char *meaning, cl_int code, const char *call, clq_error *error)
{
    pthread_mutex_lock(&driver_message.lock);
    clqi_error_set(error, status, "%s (%s gave OpenCL error %d)%s%s", meaning, call, code,
                   driver_message.text[0] ? "; the driver's last message was: " : "", driver_message.text);
    pthread_mutex_unlock(&driver_message.lock);
    return status;
}

static const char out_of_memory[] = "the device is out of memory";

clq_status clqi_opencl_status(cl_int code, const char *call, clq_error *error)
{
    switch (code) {
    case CL_SUCCESS:
        return CLQ_OK;
    case CL_OUT_OF_HOST_MEMORY:
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
        return fail(CLQ_OUT_OF_MEMORY, out_of_memory, code, call, error);
    case CL_OUT_OF_RESOURCES:
        /* NVIDIA gives this after a bad access, and trying again in smaller pieces would hide that. */
        return fail(CLQ_DEVICE_ERROR, "the device failed, from a bad memory access or a lack of resources", code, call,
                    error);
    default:
        return fail(CLQ_DEVICE_ERROR, "the device failed", code, call, error);
    }
}

clq_status clqi_allocation_status(cl_int code, const char *call, clq_error *error)
{
    return code == CL_OUT_OF_RESOURCES ? fail(CLQ_OUT_OF_MEMORY, out_of_memory, code, call, error)
                                       : clqi_opencl_status(code, call, error);
}
