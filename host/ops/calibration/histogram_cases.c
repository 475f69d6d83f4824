/* Problems and data for testing and timing the histogram. */
#include <inttypes.h>
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "base/tensor.h"
#include "ops/calibration/histogram.h"

typedef enum pattern {
    GAUSSIAN,
    RELU,
    CROWDED,
    GROWING,
    BOUNDARIES,
    ANY_BITS,
    SUBNORMAL,
    NEGATIVE,
    NOT_FINITE,
} pattern;

static const char *const pattern_names[] = {"gaussian", "relu",      "crowded",  "growing",   "boundaries",
                                            "any-bits", "subnormal", "negative", "not-finite"};

enum {
    NO_LIMIT = CLQI_F32_INFINITY - 1,
    ONE = 0x3F800000,
    GAUSSIAN_SPAN = 3, /* clqi_random_normal() stays under 6 */
    BENCH_BYTES = 256 << 20,
    PERIOD = 1 << 20, /* larger inputs repeat, to fill quickly */
};

static bool make_case(clqi_batch_problem problem, pattern kind, clqi_case *result)
{
    memcpy(result->parameters, &problem, sizeof problem);
    result->pattern = kind;
    result->seed = problem.count;
    clqi_text_append(&result->name, "%s-%" PRIu32 "-%s", clq_dtype_name(problem.dtype), problem.count,
                     pattern_names[kind]);
    if (problem.least_span == CLQI_LEAST_SPAN)
        clqi_text_append(&result->name, "-first");
    return true;
}

bool clqi_histogram_program_case(uint32_t index, clqi_case *result)
{
    static const clq_dtype dtypes[] = {CLQ_F32, CLQ_F16, CLQ_BF16};
    return index < CLQI_COUNT(dtypes) &&
           make_case((clqi_batch_problem){0, 4096, 4096, GAUSSIAN_SPAN, NO_LIMIT, dtypes[index]}, GAUSSIAN, result);
}

bool clqi_histogram_hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const struct {
        pattern kind;
        uint32_t first, count, bins;
        int32_t least_span;
        uint32_t limit;
    } cases[] = {
        {GAUSSIAN, 0, 1, 256, CLQI_LEAST_SPAN, NO_LIMIT},
        {GAUSSIAN, 16, 1027, 256, 0, ONE + (1 << 22)},
        {RELU, 0, 1031, 4096, GAUSSIAN_SPAN, NO_LIMIT},
        {CROWDED, 0, 2100, 256, GAUSSIAN_SPAN, NO_LIMIT},
        {GROWING, 0, 8203, 256, CLQI_LEAST_SPAN, NO_LIMIT},
        {BOUNDARIES, 0, 600, 8192, 0, NO_LIMIT},
        {ANY_BITS, 0, 777, 256, CLQI_LEAST_SPAN, NO_LIMIT},
        {SUBNORMAL, 0, 300, 256, CLQI_LEAST_SPAN, NO_LIMIT},
        {SUBNORMAL, 0, 264, 256, -118, NO_LIMIT},
        {NEGATIVE, 0, 512, 256, 40, NO_LIMIT},
        {NOT_FINITE, 0, 261, 256, CLQI_LEAST_SPAN, NO_LIMIT},
    };
    if (index >= CLQI_COUNT(cases))
        return false;
    const clqi_batch_problem problem = {cases[index].first, cases[index].count,
                                        cases[index].bins,  cases[index].least_span,
                                        cases[index].limit, ((const clqi_batch_problem *)like)->dtype};
    return make_case(problem, cases[index].kind, result);
}

bool clqi_histogram_bench_case(uint32_t index, clqi_case *result)
{
    static const struct {
        clq_dtype dtype;
        pattern kind;
        int32_t least_span;
    } cases[] = {
        {CLQ_F32, GAUSSIAN, GAUSSIAN_SPAN}, {CLQ_F32, GAUSSIAN, CLQI_LEAST_SPAN}, {CLQ_F32, RELU, GAUSSIAN_SPAN},
        {CLQ_F32, CROWDED, GAUSSIAN_SPAN},  {CLQ_BF16, GAUSSIAN, GAUSSIAN_SPAN},  {CLQ_F16, GAUSSIAN, GAUSSIAN_SPAN},
    };
    if (index >= CLQI_COUNT(cases))
        return false;
    const clqi_batch_problem problem = {0,        BENCH_BYTES / 4,   4096, cases[index].least_span,
                                        NO_LIMIT, cases[index].dtype};
    return make_case(problem, cases[index].kind, result);
}

clq_status clqi_histogram_requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    uint64_t count = request->size_count ? 1 : BENCH_BYTES / 4;
    for (uint32_t i = 0; i < request->size_count; i++)
        count = clqi_multiply(count, request->sizes[i]);
    const clq_dtype dtype = request->dtype ? request->dtype : CLQ_F32;
    if (count > CLQI_MOST_BATCH || !clqi_dtype_is_float(dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "a histogram takes any shape of up to 2^30 f32, f16 or bf16 values");
    make_case((clqi_batch_problem){0, (uint32_t)count, 4096, GAUSSIAN_SPAN, NO_LIMIT, dtype}, GAUSSIAN, result);
    return CLQ_OK;
}

static float make_value(pattern kind, uint64_t index, uint64_t count, uint64_t *state)
{
    const float normal = clqi_random_normal(state);
    const uint32_t bits = (uint32_t)clqi_random(state);
    switch (kind) {
    case RELU:
        return normal > 0 ? normal : bits & 1 ? 0.0F : -0.0F;
    case CROWDED:
        return bits % 16 ? -0.17F : normal;
    case GROWING:
        return index < 200 ? 0 : ldexpf(normal, (int)(6 * index / count) - 12);
    case BOUNDARIES: /* edges of bins and the floats just inside them, with 1 itself beyond the span */
        return clqi_f32_from_bits((clqi_f32_bits((float)(index == 300 ? 4096 : bits % 4096 + 1) / 4096) - (index & 1)) |
                                  (bits & CLQI_F32_SIGN));
    case ANY_BITS:
        return index % 97 == 0 ? copysignf(INFINITY, normal) : clqi_f32_from_bits(bits);
    case SUBNORMAL:
        return clqi_f32_from_bits(bits & (CLQI_F32_SIGN | ((2U << (24 * index / count)) - 1)));
    case NEGATIVE:
        return normal - 100;
    case NOT_FINITE:
        return index % 3 ? NAN : copysignf(INFINITY, normal);
    default:
        return normal;
    }
}

void clqi_histogram_fill(const clqi_case *problem, void *const *data)
{
    const clqi_batch_problem *batch = (const void *)problem->parameters;
    const uint64_t count = batch->first + batch->count, size = clq_dtype_size(batch->dtype);
    char *values = data[CLQI_HISTOGRAM_VALUES];
    uint64_t state = problem->seed;
    for (uint64_t i = 0; i < clqi_min(count, PERIOD); i++) {
        const float value = make_value(problem->pattern, i, count, &state);
        /* An f16's subnormals lie far above an f32's. */
        const bool is_moved = problem->pattern == SUBNORMAL && batch->dtype == CLQ_F16;
        clqi_store_float(values, batch->dtype, i, is_moved ? ldexpf(value, 112) : value);
    }
    for (uint64_t i = PERIOD; i < count; i += PERIOD)
        memcpy(values + i * size, values, clqi_min(PERIOD, count - i) * size);
}
