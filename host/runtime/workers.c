/* Linux often wakes two of PoCL's workers on one core and leaves them there, which halves the speed of a kernel that
 * lasts under a millisecond. POCL_AFFINITY prevents that, but a library cannot set the environment, and PoCL aborts if
 * it meets a core that the process may not use. So each worker is sent a function that pins the thread it runs on. */
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/opencl_api.h"

/* This is static, because a worker may still reach it after a failed wait. */
static struct {
    cpu_set_t allowed;
    pid_t caller;
    int workers;
    double deadline;
    atomic_int arrived;
} meeting;

static int allowed_core(int turn)
{
    int core = 0;
    while (!CPU_ISSET(core, &meeting.allowed) || turn-- > 0)
        core++;
    return core;
}

/* It waits for the others so that no worker takes two turns. */
static void CL_CALLBACK take_a_core(void *unused)
{
    (void)unused;
    const int turn = atomic_fetch_add(&meeting.arrived, 1);
    if (gettid() == meeting.caller)
        return;
    while (atomic_load(&meeting.arrived) < meeting.workers) {
        if (clqi_now() > meeting.deadline)
            return;
        usleep(20);
    }
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(allowed_core(turn), &own);
    sched_setaffinity(0, sizeof own, &own);
}

void clqi_spread_workers(const clqi_device *device)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;
    if (!device->traits.is_pocl_cpu || !device->traits.info.shares_host_memory || getenv("POCL_AFFINITY") ||
        atomic_flag_test_and_set(&is_done))
        return;
    meeting.caller = gettid();
    meeting.workers = (int)device->traits.info.compute_units;
    meeting.deadline = clqi_now() + 0.05;
    /* With fewer workers than cores, every process would crowd onto the first few. */
    if (meeting.workers < 2 || sched_getaffinity(0, sizeof meeting.allowed, &meeting.allowed) != 0 ||
        CPU_COUNT(&meeting.allowed) != meeting.workers)
        return;
    cl_command_queue queue =
        device->cl.CreateCommandQueue(device->context, device->id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (!queue)
        return;
    for (int i = 0; i < meeting.workers; i++)
        device->cl.EnqueueNativeKernel(queue, take_a_core, NULL, 0, 0, NULL, NULL, 0, NULL, NULL);
    device->cl.Finish(queue);
    device->cl.ReleaseCommandQueue(queue);
}
