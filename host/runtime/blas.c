#include "runtime/blas.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "runtime/opencl_api.h"
#include "runtime/signals.h"

/* CLBlast's C interface, declared here so that building needs none of its files. */
enum {
    ROW_MAJOR = 101,
    AS_IS = 111,
    TRANSPOSED = 112,
    SINGLE_PRECISION = 32,
};

struct clqi_blas {
    const clqi_device *device;
    int (*multiply)(int layout, int a_order, int b_order, size_t m, size_t n, size_t k, float alpha, cl_mem a,
                    size_t a_first, size_t a_row_step, size_t a_step, cl_mem b, size_t b_first, size_t b_row_step,
                    size_t b_step, float beta, cl_mem c, size_t c_first, size_t c_row_step, size_t c_step, size_t count,
                    cl_command_queue *queue, cl_event *event);
    int (*set_parameters)(cl_device_id device, const char *kernel, int precision, size_t count, const char **names,
                          const size_t *values);
};

static void tune_for_pocl(const clqi_blas *blas)
{
    (void)blas;
}

static bool find(void *library, const char *name, void *function)
{
    void *found = dlsym(library, name);
    memcpy(function, &found, sizeof found);
    return found != NULL;
}

clq_status clqi_blas_open(const clqi_device *device, const char *library, clqi_blas **opened, clq_error *error)
{
    CLQI_TRY(clqi_check_not_forked(error));
    /* Never closed: it keeps its compiled programs for the whole process. */
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    clqi_blas blas = {.device = device};
    if (!handle || !find(handle, "CLBlastSgemmStridedBatched", &blas.multiply) ||
        !find(handle, "CLBlastOverrideParameters", &blas.set_parameters))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "float layers need CLBlast 1.5 or later (%s); install it (libclblast1 on Debian and Ubuntu, "
                         "clblast elsewhere), or use the device 'reference'",
                         library);
    if (device->traits.is_pocl_cpu)
        tune_for_pocl(&blas);
    *opened = malloc(sizeof blas);
    if (!*opened)
        return CLQI_OUT_OF_MEMORY(error);
    **opened = blas;
    return CLQ_OK;
}

void clqi_blas_close(clqi_blas *blas)
{
    free(blas);
}

clq_status clqi_blas_multiply(const clqi_blas *blas, const clqi_sgemm *shape, clqi_memory *a, clqi_memory *b,
                              clqi_memory *c, clq_error *error)
{
    const clqi_device *device = blas->device;
    CLQI_TRY(clqi_check_not_forked(error));
    cl_command_queue queue = device->queue;
    const size_t depth = shape->depth;
    clqi_signals signals;
    clqi_signals_save(&signals);
    const int code =
        blas->multiply(ROW_MAJOR, AS_IS, TRANSPOSED, shape->rows, shape->columns, depth, 1, a->object, 0, depth,
                       shape->rows * depth, b->object, 0, depth, shape->columns * depth, 0, c->object, shape->first,
                       shape->row_step, shape->matrix_step, shape->count, &queue, NULL);
    const cl_int finished = device->cl.Finish(queue);
    clqi_signals_restore(&signals);
    CLQI_TRY(clqi_opencl_status(code, "CLBlast's SGEMM", error));
    return clqi_opencl_status(finished, "clFinish", error);
}
