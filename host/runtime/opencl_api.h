/* OpenCL's functions, from an ICD loader opened at run time. Private to runtime/. */
#ifndef CLQI_RUNTIME_OPENCL_API_H
#define CLQI_RUNTIME_OPENCL_API_H

#include <CL/cl.h>

#include "runtime/runtime.h"
#include "runtime/signals.h"

#define CLQI_POCL_PLATFORM "Portable Computing Language"
#define CLQI_INSTALL_ADVICE \
    "Install your GPU's OpenCL driver, or PoCL for the CPU (Debian and Ubuntu: apt-get install pocl-opencl-icd)"

#define CLQI_OPENCL_FUNCTIONS(X)      \
    X(GetPlatformIDs)                 \
    X(GetPlatformInfo)                \
    X(GetDeviceIDs)                   \
    X(GetDeviceInfo)                  \
    X(CreateContext)                  \
    X(RetainContext)                  \
    X(ReleaseContext)                 \
    X(CreateCommandQueue)             \
    X(GetCommandQueueInfo)            \
    X(RetainCommandQueue)             \
    X(ReleaseCommandQueue)            \
    X(CreateProgramWithSource)        \
    X(CreateProgramWithBinary)        \
    X(GetProgramInfo)                 \
    X(BuildProgram)                   \
    X(GetProgramBuildInfo)            \
    X(ReleaseProgram)                 \
    X(CreateKernel)                   \
    X(SetKernelArg)                   \
    X(ReleaseKernel)                  \
    X(CreateBuffer)                   \
    X(CreateSubBuffer)                \
    X(GetMemObjectInfo)               \
    X(RetainMemObject)                \
    X(ReleaseMemObject)               \
    X(SetMemObjectDestructorCallback) \
    X(EnqueueMapBuffer)               \
    X(EnqueueUnmapMemObject)          \
    X(EnqueueNativeKernel)            \
    X(EnqueueWriteBuffer)             \
    X(EnqueueReadBuffer)              \
    X(EnqueueNDRangeKernel)           \
    X(GetEventInfo)                   \
    X(GetEventProfilingInfo)          \
    X(ReleaseEvent)                   \
    X(Finish)

#define CLQI_DECLARE_FUNCTION(name) __typeof__ (&cl##name)(name);

typedef struct clqi_opencl {
    CLQI_OPENCL_FUNCTIONS(CLQI_DECLARE_FUNCTION)
} clqi_opencl;

enum {
    CLQI_MAX_PENDING = 256,
};

/* What was queued since the last wait. */
typedef struct clqi_pending {
    cl_event events[CLQI_MAX_PENDING];
    bool is_launch[CLQI_MAX_PENDING];
    size_t count;
    double start;
    bool may_compile; /* then `signals` is saved */
    clqi_signals signals;
} clqi_pending;

struct clqi_device {
    const clqi_device *original; /* itself, unless it is a clone */
    clqi_opencl cl;
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    bool has_profiling;
    bool flushes_subnormals; /* simulated */
    clqi_traits traits;
    clqi_pending pending;
};

struct clqi_memory {
    clqi_device *device;
    cl_mem object;
    uint64_t bytes;
    void *host;
    bool is_mapped;
};

/* Returns CLQ_NO_DEVICE if there is no loader. After this call, forked children cannot use OpenCL. */
clq_status clqi_opencl_load(clqi_opencl *cl, clq_error *error);

/* Turns the result of the OpenCL function `call` into a status. */
clq_status clqi_opencl_status(cl_int code, const char *call, clq_error *error);

/* Does the same for a function that only allocates, where CL_OUT_OF_RESOURCES can mean nothing else. */
clq_status clqi_allocation_status(cl_int code, const char *call, clq_error *error);

/* The callback of every OpenCL context. It keeps the message for clqi_opencl_status(). */
void CL_CALLBACK clqi_keep_driver_message(const char *message, const void *details, size_t detail_bytes, void *user);

/* Makes room for one more pending command, by waiting if need be, and gives the place for its event. */
clq_status clqi_queue_reserve(clqi_device *device, bool is_launch, cl_event **event, clq_error *error);

/* Finds the device that has this index in clq_devices_list(). */
clq_status clqi_device_find(clqi_opencl *cl, uint32_t index, cl_device_id *id, clq_error *error);

/* Tries to give each of PoCL's worker threads a core of its own, where that is safe. */
void clqi_spread_workers(const clqi_device *device);

/* Fails for a device that is listed but cannot run the kernels. */
clq_status clqi_check_usable(const clqi_opencl *cl, cl_device_id id, clq_error *error);

clq_status clqi_traits_query(const clqi_opencl *cl, cl_device_id id, clqi_traits *traits, clq_error *error);

#endif
