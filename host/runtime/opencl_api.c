#include "runtime/opencl_api.h"

#include <dlfcn.h>
#include <stdatomic.h>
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

clq_status clqi_opencl_status(cl_int code, const char *call, clq_error *error)
{
    switch (code) {
    case CL_SUCCESS:
        return CLQ_OK;
    case CL_OUT_OF_HOST_MEMORY:
    case CL_OUT_OF_RESOURCES:
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
        return CLQI_FAIL(error, CLQ_OUT_OF_MEMORY, "the device is out of memory or resources (%s gave OpenCL error %d)",
                         call, code);
    default:
        return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "the device failed (%s gave OpenCL error %d)", call, code);
    }
}
