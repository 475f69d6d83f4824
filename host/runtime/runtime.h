/* OpenCL devices, programs and memory, with no OpenCL types and no knowledge of any operation. */
#ifndef CLQI_RUNTIME_RUNTIME_H
#define CLQI_RUNTIME_RUNTIME_H

#include "base/text.h"
#include "clquant/context.h"

/* What variants need to know about a device. */
typedef struct clqi_traits {
    clq_device_info info;
    uint64_t max_work_group;
    uint64_t local_bytes;
    uint64_t cache_bytes;
    uint32_t vector_floats;  /* in a register */
    uint32_t host_alignment; /* of host memory that a device which shares it can use in place */
    bool is_pocl_cpu;        /* compiled by clang for this very processor, so its builtins and inline assembly work */
    bool avx2, avx512;       /* the kernel compiler targets these (AVX-512 means F, BW, DQ and VL) */
    bool avx512_vnni;        /* the processor has it, though the compiler may not know */
    uint32_t nvidia_sm;      /* 90 for compute capability 9.0; 0 if not NVIDIA */
    bool is_amd_gpu;
    bool is_intel_cpu;       /* Intel's runtime, on any maker's processor */
    bool divides_in_doubles; /* for its exact_float, since it may round f32 quotients wrongly */
    char extensions[4096];
} clqi_traits;

typedef struct clqi_device clqi_device;
typedef struct clqi_program clqi_program;
typedef struct clqi_memory clqi_memory;

enum {
    CLQI_MAX_DEVICES = 64,
};

typedef struct clqi_choice {
    uint32_t indices[CLQI_MAX_DEVICES];
    size_t count;
    bool takes_one; /* the first that opens; the others are there to fall back on */
    bool is_listed; /* by index, so each must open */
} clqi_choice;

/* Chooses the devices that `text` and `local_rank` mean, as in clq_context_options, best first. Returns CLQ_NO_DEVICE
 * if none fits. */
clq_status clqi_devices_choose(const char *text, uint64_t local_rank, clqi_choice *choice, clq_error *error);
clq_status clqi_choose_among(const clq_device_info *devices, size_t count, const char *text, uint64_t local_rank,
                             clqi_choice *choice, clq_error *error);

/* Appends a line for each registered driver that does not load, with the cause. */
void clqi_find_broken_drivers(clqi_text *failures);

/* `simulate` is as in clq_context_options. */
clq_status clqi_device_open(uint32_t index, const char *simulate, clqi_device **device, clq_error *error);
clq_status clqi_device_adopt(void *opencl_queue, const char *simulate, clqi_device **device, clq_error *error);

/* Opens another queue that can use the programs and memory of `original`. Close it before `original`. */
clq_status clqi_device_clone(const clqi_device *original, clqi_device **device, clq_error *error);
void clqi_device_close(clqi_device *device);
const clqi_traits *clqi_device_traits(const clqi_device *device);
void *clqi_device_queue(const clqi_device *device);

/* Fails in a forked child, where OpenCL would hang. */
clq_status clqi_check_not_forked(clq_error *error);

/* Whether this process or one that it was forked from has used OpenCL. */
bool clqi_opencl_has_started(void);

/* Returns the embedded source of that name, or NULL. */
const char *clqi_kernel_source_text(const char *name);

/* Puts in each embedded header where it is first included. Release `flat` with free(). */
clq_status clqi_kernel_source_flatten(const char *name, const char *text, char **flat, clq_error *error);

/* Adds to the source `#pragma OPENCL FP_CONTRACT OFF`, and to the options -DEXACT_FLOAT=0 or 1. */
clq_status clqi_program_build(clqi_device *device, const char *text, const char *options, clqi_program **program,
                              clq_error *error);
void clqi_program_release(clqi_program *program);

/* `bytes` is above 0. */
clq_status clqi_memory_create(clqi_device *device, uint64_t bytes, clqi_memory **memory, clq_error *error);

/* Lets kernels use host memory in place, on a device that shares it. */
clq_status clqi_memory_wrap(clqi_device *device, void *host, uint64_t bytes, clqi_memory **memory, clq_error *error);

/* Allocates page-locked host memory, which a discrete device transfers at full speed. clqi_memory_host() gives its
 * address. */
clq_status clqi_memory_pin(clqi_device *device, uint64_t bytes, clqi_memory **memory, clq_error *error);

/* Makes a view of a part of `whole`. `offset` must be a multiple of 4096. */
clq_status clqi_memory_slice(clqi_memory *whole, uint64_t offset, uint64_t bytes, clqi_memory **memory,
                             clq_error *error);
clq_status clqi_memory_adopt(clqi_device *device, void *opencl_memory, clqi_memory **memory, clq_error *error);
void clqi_memory_release(clqi_memory *memory);
uint64_t clqi_memory_bytes(const clqi_memory *memory);
void *clqi_memory_opencl(const clqi_memory *memory);

/* Returns where the host can reach the memory while the queue is idle, or NULL if it cannot. */
void *clqi_memory_host(const clqi_memory *memory);

/* Both are complete on return. */
clq_status clqi_memory_write(clqi_memory *memory, uint64_t offset, const void *source, uint64_t bytes,
                             clq_error *error);
clq_status clqi_memory_read(clqi_memory *memory, uint64_t offset, void *target, uint64_t bytes, clq_error *error);

/* One run of a kernel. `items` is rounded up to whole groups, so kernels check their bounds. Unused dimensions are 0.
 * Keep `group` constant: PoCL compiles again for each. */
typedef struct clqi_launch {
    const char *kernel;
    uint64_t items[3];
    uint64_t group[3];
} clqi_launch;

/* The argument is a value if `bytes` is above 0. Otherwise it is `memory`, which may be NULL. */
typedef struct clqi_argument {
    clqi_memory *memory;
    const void *value;
    size_t bytes;
} clqi_argument;

enum {
    CLQI_MAX_LAUNCHES = 4,
};

/* These three put work in the device's queue, and return without waiting for it. Call clqi_queue_wait() before the host
 * memory is touched again, even after a failure. The launches run in order, each with the same arguments. Threads may
 * launch one program at once, each on its own clone of the device. */
clq_status clqi_queue_write(clqi_device *device, clqi_memory *memory, const void *source, uint64_t bytes,
                            clq_error *error);
clq_status clqi_queue_read(clqi_device *device, clqi_memory *memory, void *target, uint64_t bytes, clq_error *error);
clq_status clqi_queue_launches(clqi_device *device, clqi_program *program, const clqi_launch *launches,
                               size_t launch_count, const clqi_argument *arguments, size_t argument_count,
                               clq_error *error);

/* Waits until the queue is empty. `status` is that of queueing the work, and is returned if it is a failure. `seconds`,
 * unless NULL, gets the device's own time for the launches. */
clq_status clqi_queue_wait(clqi_device *device, clq_status status, double *seconds, clq_error *error);

/* Queues the launches, and waits for them. */
clq_status clqi_program_run(clqi_device *device, clqi_program *program, const clqi_launch *launches,
                            size_t launch_count, const clqi_argument *arguments, size_t argument_count, double *seconds,
                            clq_error *error);

#endif
