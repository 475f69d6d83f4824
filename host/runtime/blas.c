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
    MOST_PARAMETERS = 16,
};

struct clqi_blas {
    const clqi_device *device;
    int (*multiply)(int layout, int a_order, int b_order, size_t m, size_t n, size_t k, float alpha, cl_mem a,
                    size_t a_first, size_t a_row_step, cl_mem b, size_t b_first, size_t b_row_step, float beta,
                    cl_mem c, size_t c_first, size_t c_row_step, cl_command_queue *queue, cl_event *event);
    int (*set_parameters)(cl_device_id device, const char *kernel, int precision, size_t count, const char **names,
                          const size_t *values);
};

typedef struct parameter {
    const char *name;
    size_t value;
} parameter;

/* A release that refuses these keeps its own, which are only slower. */
static void set_parameters(const clqi_blas *blas, const char *kernel, const parameter *parameters, size_t count)
{
    const char *names[MOST_PARAMETERS];
    size_t values[MOST_PARAMETERS];
    for (size_t i = 0; i < count; i++) {
        names[i] = parameters[i].name;
        values[i] = parameters[i].value;
    }
    blas->set_parameters(blas->device->id, kernel, SINGLE_PRECISION, count, names, values);
}

/* These parameters give one work-item to each register tile, and use no local memory. The four kernels for small
 * matrices take most of the compile time unless their tiles are tiny. */
static void tune_for_pocl(const clqi_blas *blas)
{
    const size_t lanes = blas->device->traits.avx512 ? 16 : 8;
    const parameter tiled[] = {
        {"GEMMK", 0}, {"KREG", 1},  {"KWG", 16},  {"KWI", 1},   {"MWG", 2 * lanes}, {"NWG", lanes / 2},
        {"MDIMA", 1}, {"MDIMC", 1}, {"NDIMB", 1}, {"NDIMC", 1}, {"VWM", lanes},     {"VWN", 1},
        {"SA", 0},    {"SB", 0},    {"STRM", 0},  {"STRN", 0},
    };
    static const parameter small[] = {
        {"WGD", 1},    {"KWID", 1}, {"MDIMAD", 1}, {"MDIMCD", 1}, {"NDIMBD", 1},
        {"NDIMCD", 1}, {"PADA", 0}, {"PADB", 0},   {"VWMD", 1},   {"VWND", 1},
    };
    static const parameter boundary = {"XGEMM_MIN_INDIRECT_SIZE", 32};
    set_parameters(blas, "Xgemm", tiled, CLQI_COUNT(tiled));
    set_parameters(blas, "XgemmDirect", small, CLQI_COUNT(small));
    set_parameters(blas, "GemmRoutine", &boundary, 1);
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
    /* The library is never closed, because it keeps its compiled programs for the whole process. */
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    clqi_blas blas = {.device = device};
    if (!handle || !find(handle, "CLBlastSgemm", &blas.multiply) ||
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
    /* The strided batch routine is avoided: with some devices' parameters, it ignores where C starts. */
    int code = CL_SUCCESS;
    for (size_t i = 0; i < shape->count && code == CL_SUCCESS; i++)
        code = blas->multiply(ROW_MAJOR, AS_IS, TRANSPOSED, shape->rows, shape->columns, depth, 1, a->object,
                              i * shape->rows * depth, depth, b->object, i * shape->columns * depth, depth, 0,
                              c->object, shape->first + i * shape->matrix_step, shape->row_step, &queue, NULL);
    const cl_int finished = device->cl.Finish(queue);
    clqi_signals_restore(&signals);
    CLQI_TRY(clqi_opencl_status(code, "CLBlast's SGEMM", error));
    return clqi_opencl_status(finished, "clFinish", error);
}
