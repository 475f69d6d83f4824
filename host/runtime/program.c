/* Building programs and running their kernels. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "runtime/binary_cache.h"
#include "runtime/signals.h"
#include "runtime/sources.h"

enum {
    MAX_KERNELS = 16,
    /* Processes that fill PoCL's cache at the same time can break each other's builds. */
    BUILD_ATTEMPTS = 3,
};

typedef struct named_kernel {
    char name[64];
    cl_kernel object;
    uint64_t compiled_shape; /* shape_of() its last launch */
} named_kernel;

struct clqi_program {
    const clqi_device *device;
    cl_program object;
    pthread_mutex_t lock; /* a kernel holds one set of arguments, from setting them until it is enqueued */
    named_kernel kernels[MAX_KERNELS];
    size_t kernel_count;
};

const char *clqi_kernel_source_text(const char *name)
{
    for (const clqi_kernel_source *source = clqi_kernel_sources; source->name; source++)
        if (strcmp(source->name, name) == 0)
            return source->text;
    return NULL;
}

/* When PoCL cannot write its cache, its log says only "Device NAME failed to build the program". */
static bool blames_cache(const clqi_device *device, const char *log)
{
    return strcmp(device->traits.info.platform, CLQI_POCL_PLATFORM) == 0 && strncmp(log, "Device ", 7) == 0 &&
           !strcasestr(log, "error");
}

/* Sets `blames_source` if the compiler rejected the source, in which case trying again cannot help. */
static clq_status explain_build_failure(const clqi_program *program, bool *blames_source, clq_error *error)
{
    const clqi_device *device = program->device;
    size_t bytes = 0;
    device->cl.GetProgramBuildInfo(program->object, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (!log)
        return CLQI_OUT_OF_MEMORY(error);
    device->cl.GetProgramBuildInfo(program->object, device->id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    for (char *newline = strchr(log, '\n'); newline; newline = strchr(newline, '\n'))
        *newline = ' ';
    *blames_source = strstr(log, "error:") != NULL;
    const char *cache = getenv("POCL_CACHE_DIR");
    const clq_status status =
        blames_cache(device, log)
            ? CLQI_FAIL(error, CLQ_IO_ERROR,
                        "PoCL could not build a kernel, most likely because the disk of its cache (%s) is full. "
                        "Free some space there, or set POCL_CACHE_DIR to a folder on another disk",
                        cache ? cache : "usually ~/.cache/pocl")
            : CLQI_FAIL(error, CLQ_DEVICE_ERROR, "it does not compile: %.800s", log);
    free(log);
    return status;
}

static clq_status compile(clqi_program *program, const char *text, const char *options, bool *is_final,
                          clq_error *error)
{
    const clqi_device *device = program->device;
    const char *parts[] = {"#pragma OPENCL FP_CONTRACT OFF\n#line 1\n", text};
    cl_int code;
    *is_final = true;
    if (program->object)
        device->cl.ReleaseProgram(program->object);
    const clqi_cached_binary cached = clqi_binary_locate(device, parts, CLQI_COUNT(parts), options);
    program->object = clqi_binary_load(device, &cached, options);
    if (program->object)
        return CLQ_OK;
    program->object = device->cl.CreateProgramWithSource(device->context, CLQI_COUNT(parts), parts, NULL, &code);
    CLQI_TRY(clqi_opencl_status(code, "clCreateProgramWithSource", error));
    code = device->cl.BuildProgram(program->object, 1, &device->id, options, NULL, NULL);
    if (code == CL_BUILD_PROGRAM_FAILURE)
        return explain_build_failure(program, is_final, error);
    CLQI_TRY(clqi_opencl_status(code, "clBuildProgram", error));
    clqi_binary_save(device, &cached, program->object);
    return CLQ_OK;
}

static const char *float_options(const clqi_traits *traits)
{
    if (!traits->info.exact_float)
        return "-DEXACT_FLOAT=0";
    return traits->divides_in_doubles ? "-DEXACT_FLOAT=1 -DDIVIDES_IN_DOUBLES=1"
                                      : "-DEXACT_FLOAT=1 -cl-fp32-correctly-rounded-divide-sqrt";
}

clq_status clqi_program_build(clqi_device *device, const char *text, const char *options, clqi_program **built,
                              clq_error *error)
{
    CLQI_TRY(clqi_check_not_forked(error));
    clqi_program *program = calloc(1, sizeof *program);
    if (!program)
        return CLQI_OUT_OF_MEMORY(error);
    program->device = device->original;
    program->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;

    /* Warnings are off (-w), because some compilers print their count on the process's stderr. */
    clqi_text all = {0};
    clqi_text_append(&all, "-cl-std=CL1.2 -w %s%s %s", float_options(&device->traits),
                     device->flushes_subnormals ? " -cl-denorms-are-zero" : "", options);
    clqi_signals signals;
    clqi_signals_save(&signals);
    clq_status status = CLQ_OK;
    bool is_final = false;
    for (int attempt = 0; attempt < BUILD_ATTEMPTS && !is_final; attempt++)
        status = compile(program, text, all.chars, &is_final, error);
    clqi_signals_restore(&signals);
    if (status == CLQ_OK)
        *built = program;
    else
        clqi_program_release(program);
    return status;
}

void clqi_program_release(clqi_program *program)
{
    if (program && clqi_check_not_forked(NULL) == CLQ_OK) {
        for (size_t i = 0; i < program->kernel_count; i++)
            program->device->cl.ReleaseKernel(program->kernels[i].object);
        if (program->object)
            program->device->cl.ReleaseProgram(program->object);
    }
    free(program);
}

static clq_status find_kernel(clqi_program *program, const char *name, named_kernel **found, clq_error *error)
{
    for (*found = program->kernels; *found < program->kernels + program->kernel_count; ++*found)
        if (strcmp((*found)->name, name) == 0)
            return CLQ_OK;
    if (program->kernel_count == MAX_KERNELS)
        return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "a program may have at most %d kernels", MAX_KERNELS);
    cl_int code;
    (*found)->object = program->device->cl.CreateKernel(program->object, name, &code);
    if (code == CL_INVALID_KERNEL_NAME)
        return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "it has no kernel named %s", name);
    CLQI_TRY(clqi_opencl_status(code, "clCreateKernel", error));
    snprintf((*found)->name, sizeof(*found)->name, "%s", name);
    program->kernel_count++;
    return CLQ_OK;
}

static clq_status set_arguments(const clqi_opencl *cl, cl_kernel kernel, const clqi_argument *arguments, size_t count,
                                clq_error *error)
{
    for (cl_uint i = 0; i < count; i++) {
        const clqi_argument *argument = &arguments[i];
        const cl_int code = argument->bytes ? cl->SetKernelArg(kernel, i, argument->bytes, argument->value)
                                            : cl->SetKernelArg(kernel, i, sizeof(cl_mem),
                                                               argument->memory ? &argument->memory->object : NULL);
        CLQI_TRY(clqi_opencl_status(code, "clSetKernelArg", error));
    }
    return CLQ_OK;
}

/* PoCL compiles a kernel again for each size of group, and for grids below and above 65,535 items. */
static uint64_t shape_of(const clqi_launch *launch)
{
    uint64_t shape = 1;
    for (int i = 0; i < 3; i++)
        shape = shape << 20 | launch->group[i] << 1 | (launch->items[i] + launch->group[i] >= UINT16_MAX);
    return shape;
}

static clq_status enqueue(clqi_device *device, clqi_program *program, const clqi_launch *launch,
                          const clqi_argument *arguments, size_t argument_count, cl_event *event, clq_error *error)
{
    size_t items[3];
    size_t group[3];
    cl_uint dimensions = 0;
    for (; dimensions < 3 && launch->group[dimensions]; dimensions++) {
        group[dimensions] = launch->group[dimensions];
        items[dimensions] = clqi_round_up(launch->items[dimensions], launch->group[dimensions]);
        if (items[dimensions] == 0)
            return CLQ_OK;
    }
    named_kernel *kernel = NULL;
    CLQI_TRY(find_kernel(program, launch->kernel, &kernel, error));
    CLQI_TRY(set_arguments(&device->cl, kernel->object, arguments, argument_count, error));
    if (kernel->compiled_shape != shape_of(launch) && !device->pending.may_compile) {
        device->pending.may_compile = true;
        clqi_signals_save(&device->pending.signals);
    }
    kernel->compiled_shape = shape_of(launch);
    return clqi_opencl_status(
        device->cl.EnqueueNDRangeKernel(device->queue, kernel->object, dimensions, NULL, items, group, 0, NULL, event),
        "clEnqueueNDRangeKernel", error);
}

clq_status clqi_queue_launches(clqi_device *device, clqi_program *program, const clqi_launch *launches,
                               size_t launch_count, const clqi_argument *arguments, size_t argument_count,
                               clq_error *error)
{
    for (size_t i = 0; i < launch_count; i++) {
        cl_event *event;
        CLQI_TRY(clqi_queue_reserve(device, true, &event, error));
        pthread_mutex_lock(&program->lock);
        const clq_status status = enqueue(device, program, &launches[i], arguments, argument_count, event, error);
        pthread_mutex_unlock(&program->lock);
        CLQI_TRY(status);
    }
    return CLQ_OK;
}

clq_status clqi_program_run(clqi_device *device, clqi_program *program, const clqi_launch *launches,
                            size_t launch_count, const clqi_argument *arguments, size_t argument_count, double *seconds,
                            clq_error *error)
{
    const clq_status status =
        clqi_queue_launches(device, program, launches, launch_count, arguments, argument_count, error);
    return clqi_queue_wait(device, status, seconds, error);
}
