#include "drivers/mock.h"

#include <CL/cl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_MAPPINGS = 256,
    MOST_DEVICES = 16,
};

typedef void (*any_function)(void);
typedef void(CL_CALLBACK *notifier)(const char *, const void *, size_t, void *);

static any_function real_function(const char *name)
{
    void *found = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL), name);
    any_function function;
    memcpy(&function, &found, sizeof found);
    return function;
}

#define REAL(name) ((__typeof__(&(name)))real_function(#name))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mock_counts counts;
static struct {
    uintptr_t start;
    size_t bytes;
} mappings[MOST_MAPPINGS];
static size_t mapping_count;
static atomic_bool holds_next, has_launched_another, is_broken;
static _Atomic(cl_command_queue) held_queue;
static notifier notify;

mock_counts mock_take_counts(void)
{
    pthread_mutex_lock(&lock);
    const mock_counts taken = counts;
    counts = (mock_counts){0};
    pthread_mutex_unlock(&lock);
    return taken;
}

void mock_hold_next_launch(void)
{
    holds_next = true;
}

static void count_transfer(cl_command_queue queue, bool is_read, bool blocks, const void *host, size_t bytes)
{
    pthread_mutex_lock(&lock);
    counts.waits += blocks;
    counts.reads += is_read;
    *(is_read ? &counts.read_bytes : &counts.written_bytes) += bytes;
    bool is_pinned = false;
    for (size_t i = 0; i < MOST_MAPPINGS; i++)
        is_pinned |= (uintptr_t)host - mappings[i].start < mappings[i].bytes;
    counts.pinned_bytes += is_pinned ? bytes : 0;
    if (!is_read && held_queue && held_queue != queue) {
        counts.overlaps++;
        held_queue = NULL;
    }
    pthread_mutex_unlock(&lock);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t bytes,
                           void *host, cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    count_transfer(queue, true, blocks, host, bytes);
    return REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, bytes, host, wait_count, waits, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t bytes,
                            const void *host, cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    count_transfer(queue, false, blocks, host, bytes);
    return REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, bytes, host, wait_count, waits, event);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset,
                         size_t bytes, cl_uint wait_count, const cl_event *waits, cl_event *event, cl_int *code)
{
    void *host = REAL(clEnqueueMapBuffer)(queue, buffer, blocks, flags, offset, bytes, wait_count, waits, event, code);
    pthread_mutex_lock(&lock);
    counts.waits += blocks;
    mappings[mapping_count % MOST_MAPPINGS].start = (uintptr_t)host;
    mappings[mapping_count++ % MOST_MAPPINGS].bytes = bytes;
    pthread_mutex_unlock(&lock);
    return host;
}

cl_int clFinish(cl_command_queue queue)
{
    pthread_mutex_lock(&lock);
    counts.waits++;
    pthread_mutex_unlock(&lock);
    for (int waited = 0; held_queue == queue && waited < 10000; waited++)
        usleep(1000);
    if (held_queue == queue)
        held_queue = NULL;
    const cl_int code = REAL(clFinish)(queue);
    return is_broken ? CL_OUT_OF_RESOURCES : code;
}

static bool is_planted(cl_kernel kernel)
{
    const char *text = getenv("MOCK_KERNEL");
    if (!text)
        return false;
    cl_program program;
    size_t bytes = 0;
    REAL(clGetKernelInfo)(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
    REAL(clGetProgramInfo)(program, CL_PROGRAM_SOURCE, 0, NULL, &bytes);
    char *source = calloc(bytes + 1, 1);
    REAL(clGetProgramInfo)(program, CL_PROGRAM_SOURCE, bytes, source, NULL);
    const bool is_found = source && strstr(source, text);
    free(source);
    return is_found;
}

static bool is_fault(const char *name)
{
    const char *fault = getenv("MOCK_FAULT");
    return fault && strcmp(fault, name) == 0;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offsets,
                              const size_t *items, const size_t *group, cl_uint wait_count, const cl_event *waits,
                              cl_event *event)
{
    pthread_mutex_lock(&lock);
    counts.launches++;
    pthread_mutex_unlock(&lock);
    if (atomic_exchange(&holds_next, false))
        held_queue = queue;
    if (!is_planted(kernel)) {
        has_launched_another = true;
    } else if (is_fault("crash") || (is_fault("late-crash") && has_launched_another)) {
        raise(SIGSEGV);
    } else if (is_fault("kill")) {
        raise(SIGKILL);
    } else if (is_fault("hang")) {
        for (;;)
            pause();
    } else if (is_fault("skip")) {
        return REAL(clEnqueueMarkerWithWaitList)(queue, wait_count, waits, event);
    } else if (is_fault("bad-access")) {
        /* As on NVIDIA's driver, the context then refuses everything. */
        is_broken = true;
        if (notify)
            notify("planted illegal address\n", NULL, 0, NULL);
    }
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offsets, items, group, wait_count, waits, event);
}

static size_t index_of(cl_device_id device)
{
    cl_platform_id platform;
    cl_device_id devices[MOST_DEVICES] = {0};
    REAL(clGetDeviceInfo)(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, devices, NULL);
    size_t index = 0;
    while (index + 1 < MOST_DEVICES && devices[index] != device)
        index++;
    return index;
}

static int letter_of(cl_device_id device)
{
    const char *letters = getenv("MOCK_DEVICES");
    return letters && index_of(device) < strlen(letters) ? letters[index_of(device)] : 0;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t bytes, void *answer, size_t *answer_bytes)
{
    const cl_int code = REAL(clGetDeviceInfo)(device, what, bytes, answer, answer_bytes);
    if (answer && what == CL_DEVICE_TYPE && letter_of(device))
        *(cl_device_type *)answer = CL_DEVICE_TYPE_GPU;
    if (answer && what == CL_DEVICE_OPENCL_C_VERSION && letter_of(device) == 'o')
        snprintf(answer, bytes, "OpenCL C 1.1 ");
    return code;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           notifier callback, void *user, cl_int *code)
{
    if (letter_of(devices[0]) == 'b') {
        *code = CL_DEVICE_NOT_AVAILABLE;
        return NULL;
    }
    const char *path = getenv("MOCK_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%zu\n", index_of(devices[0]));
        fclose(log);
    }
    notify = callback;
    return REAL(clCreateContext)(properties, count, devices, callback, user, code);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
