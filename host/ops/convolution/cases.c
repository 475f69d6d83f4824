#include "ops/convolution/cases.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "ops/convolution/geometry.h"
#include "ops/convolution/problem.h"

enum {
    PLANAR_INPUT = 1,
    PLANAR_OUTPUT = 2,
    PLANAR = PLANAR_INPUT | PLANAR_OUTPUT,
    RELU = 4,
    PADS_WITH_ZERO = 8,
};

/* A square kernel, padded by half its reach. A GEMM is one row of pixels, with a kernel of 1. */
typedef struct recipe {
    const char *name;
    uint64_t batch, height, width, inputs, outputs, kernel, stride, dilation, groups;
    clq_dtype input, weights, output;
    uint32_t pattern, flags;
} recipe;

#define GEMM(rows, columns, depth) 1, 1, rows, depth, columns, 1, 1, 1, 1

static const recipe hard_gemms[] = {
    {"extremes", GEMM(7, 19, 64), CLQ_U8, CLQ_I8, CLQ_I32, CLQI_CONV_EXTREME, 0},
    {"whole-panel", GEMM(10, 70, 68), CLQ_U8, CLQ_I8, CLQ_U8, CLQI_CONV_ROUNDING, 0},
    {"unscaled-panel", GEMM(7, 64, 4), CLQ_U8, CLQ_I8, CLQ_I32, CLQI_CONV_SYMMETRIC, 0},
    {"two-tiles-down", GEMM(134, 5, 135), CLQ_I8, CLQ_U8, CLQ_I32, CLQI_CONV_ASYMMETRIC, RELU},
    {"two-tiles-across", GEMM(6, 131, 144), CLQ_I8, CLQ_I8, CLQ_F32, CLQI_CONV_ROUNDING, 0},
    {"one-row", GEMM(1, 9, 531), CLQ_U8, CLQ_U8, CLQ_I8, CLQI_CONV_ASYMMETRIC, 0},
    {"transposed", GEMM(18, 3, 6), CLQ_I8, CLQ_U8, CLQ_F32, CLQI_CONV_EXTREME, PLANAR_INPUT | RELU},
};

static const recipe hard_convolutions[] = {
    {"extremes", 1, 4, 5, 16, 5, 3, 1, 1, 1, CLQ_U8, CLQ_I8, CLQ_I32, CLQI_CONV_EXTREME, 0},
    {"depthwise", 1, 4, 4, 80, 80, 3, 1, 1, 80, CLQ_U8, CLQ_I8, CLQ_U8, CLQI_CONV_ROUNDING, 0},
    {"stem", 1, 7, 9, 3, 66, 3, 2, 1, 1, CLQ_I8, CLQ_I8, CLQ_I8, CLQI_CONV_ROUNDING, RELU},
    {"planar", 2, 4, 19, 5, 3, 3, 1, 1, 1, CLQ_I8, CLQ_U8, CLQ_F32, CLQI_CONV_ASYMMETRIC, PLANAR},
    {"planar-panel", 1, 2, 9, 2, 64, 1, 1, 1, 1, CLQ_U8, CLQ_I8, CLQ_U8, CLQI_CONV_SYMMETRIC, PLANAR},
    {"planar-colours", 1, 3, 7, 3, 2, 3, 2, 1, 1, CLQ_U8, CLQ_I8, CLQ_I8, CLQI_CONV_SYMMETRIC, PLANAR},
    {"planar-edges", 1, 6, 4, 29, 2, 3, 1, 1, 1, CLQ_U8, CLQ_I8, CLQ_I32, CLQI_CONV_SYMMETRIC, PLANAR | PADS_WITH_ZERO},
    {"grouped", 1, 5, 7, 8, 6, 2, 2, 2, 2, CLQ_U8, CLQ_U8, CLQ_U8, CLQI_CONV_ASYMMETRIC, PLANAR_INPUT},
    {"pointwise", 2, 2, 5, 16, 18, 1, 1, 1, 1, CLQ_U8, CLQ_U8, CLQ_F32, CLQI_CONV_ROUNDING, PLANAR_OUTPUT},
    {"few-pixels", 1, 2, 2, 5, 3, 3, 1, 1, 1, CLQ_I8, CLQ_U8, CLQ_I32, CLQI_CONV_EXTREME, RELU},
    {"depthwise-extremes", 2, 3, 3, 67, 67, 2, 1, 2, 67, CLQ_I8, CLQ_U8, CLQ_I32, CLQI_CONV_EXTREME, 0},
    {"depthwise-signed", 1, 3, 5, 64, 64, 3, 2, 1, 64, CLQ_I8, CLQ_U8, CLQ_I8, CLQI_CONV_ASYMMETRIC, RELU},
    {"depthwise-strided", 1, 4, 6, 20, 20, 3, 2, 1, 20, CLQ_I8, CLQ_U8, CLQ_I8, CLQI_CONV_SYMMETRIC, 0},
    {"depthwise-wide", 1, 3, 4, 6, 6, 5, 1, 1, 6, CLQ_U8, CLQ_I8, CLQ_U8, CLQI_CONV_SYMMETRIC, PLANAR},
    {"depthwise-planar", 2, 3, 18, 5, 5, 3, 1, 1, 5, CLQ_U8, CLQ_U8, CLQ_F32, CLQI_CONV_ROUNDING, PLANAR},
};

#define TIMED_GEMM CLQ_U8, CLQ_I8, CLQ_I32, CLQI_CONV_SYMMETRIC, 0
#define TIMED_CONV CLQ_U8, CLQ_I8, CLQ_U8, CLQI_CONV_SYMMETRIC, 0

static const recipe timed_gemms[] = {
    {"1024x1024x1024", GEMM(1024, 1024, 1024), TIMED_GEMM},
    {"1x4096x4096", GEMM(1, 4096, 4096), TIMED_GEMM},
    {"64x4096x4096", GEMM(64, 4096, 4096), TIMED_GEMM},
};

/* Each is timed at batch 1 and 16. */
static const recipe timed_convolutions[] = {
    {"3x3-64-at-56", 1, 56, 56, 64, 64, 3, 1, 1, 1, TIMED_CONV},
    {"3x3-256-at-14", 1, 14, 14, 256, 256, 3, 1, 1, 1, TIMED_CONV},
    {"stem", 1, 224, 224, 3, 64, 7, 2, 1, 1, TIMED_CONV},
    {"pointwise", 1, 28, 28, 512, 128, 1, 1, 1, 1, TIMED_CONV},
    {"depthwise", 1, 14, 14, 576, 576, 3, 1, 1, 576, TIMED_CONV},
};

static clq_status cook(const recipe *r, clqi_case *result, clq_error *error)
{
    const int64_t stride = (int64_t)r->stride, dilation = (int64_t)r->dilation;
    const int64_t pad = (int64_t)(r->kernel - 1) * dilation / 2;
    const bool is_planar = r->flags & PLANAR_INPUT;
    const clq_conv_options *options =
        CLQ_CONV_OPTIONS(.strides = CLQ_SIZES(stride, stride), .dilations = CLQ_SIZES(dilation, dilation),
                         .pads = CLQ_SIZES(pad, pad, pad, pad), .groups = CLQ_SIZES((int64_t)r->groups),
                         .channels_last = !is_planar);
    const clq_tensor weights = {.rank = 4, .shape = {r->outputs, r->inputs / r->groups, r->kernel, r->kernel}};
    const clq_tensor planar = {.rank = 4, .shape = {r->batch, r->inputs, r->height, r->width}};
    const clq_tensor channels_last = {.rank = 4, .shape = {r->batch, r->height, r->width, r->inputs}};
    const bool is_extreme = r->pattern == CLQI_CONV_EXTREME;
    clqi_conv conv = {
        .planar_output = r->flags & PLANAR_OUTPUT,
        .relu = r->flags & RELU,
        .input_dtype = r->input,
        .weight_dtype = r->weights,
        .output_dtype = r->output,
        .input_zero_point =
            r->input == CLQ_U8 ? (is_extreme || r->flags & PADS_WITH_ZERO ? 0 : 121) : (is_extreme ? INT8_MAX : -7),
        .output_zero_point = r->output == CLQ_U8   ? 115
                             : r->output == CLQ_I8 ? -9
                                                   : 0,
    };
    clqi_conv_form form;
    clq_tensor output = {0};
    CLQI_TRY(clqi_conv_read_weights(&weights, options, &form, &conv, error));
    CLQI_TRY(clqi_conv_read_input(&form, is_planar ? &planar : &channels_last, &conv, &output, error));
    memcpy(result->parameters, &conv, sizeof conv);
    result->pattern = r->pattern;
    result->seed = r->width * r->outputs;
    clqi_text_append(&result->name, "%s", r->name);
    return CLQ_OK;
}

static bool pick(const recipe *recipes, size_t count, uint32_t index, clqi_case *result)
{
    return index < count && cook(&recipes[index], result, NULL) == CLQ_OK;
}

bool clqi_gemm_program_case(uint32_t index, clqi_case *result)
{
    return pick(hard_gemms, 1, index, result);
}

bool clqi_gemm_hard_case(const void *like, uint32_t index, clqi_case *result)
{
    (void)like;
    return pick(hard_gemms, CLQI_COUNT(hard_gemms), index, result);
}

bool clqi_gemm_bench_case(uint32_t index, clqi_case *result)
{
    return pick(timed_gemms, CLQI_COUNT(timed_gemms), index, result);
}

/* A general one and a depthwise one. */
bool clqi_conv_program_case(uint32_t index, clqi_case *result)
{
    return pick(hard_convolutions, 2, index, result);
}

bool clqi_conv_hard_case(const void *like, uint32_t index, clqi_case *result)
{
    (void)like;
    return pick(hard_convolutions, CLQI_COUNT(hard_convolutions), index, result);
}

bool clqi_conv_bench_case(uint32_t index, clqi_case *result)
{
    if (index / 2 >= CLQI_COUNT(timed_convolutions))
        return false;
    recipe batched = timed_convolutions[index / 2];
    batched.batch = index % 2 ? 16 : 1;
    const bool is_made = pick(&batched, 1, 0, result);
    clqi_text_append(&result->name, "-batch-%" PRIu64, batched.batch);
    return is_made;
}

/* --dtype chooses the output's. */
static clq_status cook_request(const clqi_request *request, recipe *wanted, clqi_case *result, clq_error *error)
{
    if (request->dtype == CLQ_F16 || request->dtype == CLQ_BF16)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output of an integer layer is i32, f32, u8 or i8, not %s",
                         clq_dtype_name(request->dtype));
    wanted->output = request->dtype ? request->dtype : wanted->output;
    for (uint32_t i = 0; i < request->size_count; i++)
        clqi_text_append(&result->name, "%s%" PRIu64, i ? "x" : "", request->sizes[i]);
    return cook(wanted, result, error);
}

clq_status clqi_gemm_requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    const uint64_t *sizes = request->sizes;
    if (request->size_count != 0 && request->size_count != 3)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the shape of a GEMM is MxNxK: rows, output channels and depth");
    recipe wanted = request->size_count ? (recipe){"", GEMM(sizes[0], sizes[1], sizes[2]), TIMED_GEMM} : timed_gemms[0];
    return cook_request(request, &wanted, result, error);
}

clq_status clqi_conv_requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    const uint32_t count = request->size_count;
    uint64_t s[] = {1, 1, 1, 1, 1, 1, 1, 1};
    if (count != 0 && (count < 6 || count > CLQI_COUNT(s)))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the shape of a convolution is BATCHxHEIGHTxWIDTHxINPUTSxOUTPUTSxKERNEL[xSTRIDE[xGROUPS]]");
    memcpy(s, request->sizes, count * sizeof s[0]);
    if (s[3] % s[7])
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the input channels do not divide into the groups");
    recipe wanted =
        count ? (recipe){"", s[0], s[1], s[2], s[3], s[4], s[5], s[6], 1, s[7], TIMED_CONV} : timed_convolutions[0];
    return cook_request(request, &wanted, result, error);
}
