/* Commands that do not wait, and the one wait that ends them. On a discrete device, each wait is a round trip. */
#include "base/clock.h"
#include "runtime/opencl_api.h"

clq_status clqi_queue_reserve(clqi_device *device, bool is_launch, cl_event **event, clq_error *error)
{
    clqi_pending *pending = &device->pending;
    CLQI_TRY(clqi_check_not_forked(error));
    if (pending->count == CLQI_MAX_PENDING)
        CLQI_TRY(clqi_queue_wait(device, CLQ_OK, NULL, error));
    if (pending->count == 0)
        pending->start = clqi_now();
    pending->is_launch[pending->count] = is_launch;
    *event = &pending->events[pending->count++];
    **event = NULL;
    return CLQ_OK;
}

clq_status clqi_queue_write(clqi_device *device, clqi_memory *memory, const void *source, uint64_t bytes,
                            clq_error *error)
{
    cl_event *event;
    CLQI_TRY(clqi_queue_reserve(device, false, &event, error));
    return clqi_opencl_status(
        device->cl.EnqueueWriteBuffer(device->queue, memory->object, CL_FALSE, 0, bytes, source, 0, NULL, event),
        "clEnqueueWriteBuffer", error);
}

clq_status clqi_queue_read(clqi_device *device, clqi_memory *memory, void *target, uint64_t bytes, clq_error *error)
{
    cl_event *event;
    CLQI_TRY(clqi_queue_reserve(device, false, &event, error));
    return clqi_opencl_status(
        device->cl.EnqueueReadBuffer(device->queue, memory->object, CL_FALSE, 0, bytes, target, 0, NULL, event),
        "clEnqueueReadBuffer", error);
}

/* Checks that a finished command succeeded, which clFinish() need not report, and adds its time. */
static cl_int account(const clqi_device *device, cl_event event, double *seconds)
{
    cl_int state = CL_COMPLETE;
    cl_int code = device->cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    if (code != CL_SUCCESS || state < 0 || !seconds || !device->has_profiling)
        return state < 0 ? state : code;
    cl_ulong start = 0;
    cl_ulong end = 0;
    code = device->cl.GetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    if (code == CL_SUCCESS)
        code = device->cl.GetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    *seconds += (double)(end - start) * 1e-9;
    return code;
}

clq_status clqi_queue_wait(clqi_device *device, clq_status status, double *seconds, clq_error *error)
{
    clqi_pending *pending = &device->pending;
    CLQI_TRY(clqi_check_not_forked(error));
    cl_int code = device->cl.Finish(device->queue);
    /* Commands may still be using the caller's memory after a failed wait. */
    if (code != CL_SUCCESS)
        device->cl.Finish(device->queue);
    if (seconds)
        *seconds = device->has_profiling || pending->count == 0 ? 0 : clqi_now() - pending->start;
    if (pending->may_compile)
        clqi_signals_restore(&pending->signals);

    for (size_t i = 0; i < pending->count; i++) {
        if (!pending->events[i])
            continue;
        if (code == CL_SUCCESS)
            code = account(device, pending->events[i], pending->is_launch[i] ? seconds : NULL);
        device->cl.ReleaseEvent(pending->events[i]);
    }
    pending->count = 0;
    pending->may_compile = false;
    return status != CLQ_OK ? status : clqi_opencl_status(code, "a kernel or a transfer", error);
}
