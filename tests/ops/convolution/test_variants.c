/* Every integer variant against the reference: its hard cases, then seeded geometries with every option. */
#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "dispatch/harness.h"
#include "ops/convolution/cases.h"
#include "ops/convolution/float_patches.h"
#include "ops/convolution/integer.h"
#include "reference/convolution.h"
#include "support/check.h"
#include "support/variants.h"

enum {
    CPU_CASES = 400,
    GPU_CASES = 80,
    MOST_PRODUCTS = 1 << 20,
};

static int64_t between(uint64_t *state, int64_t least, int64_t greatest)
{
    return least + (int64_t)clqi_random_below(state, (uint64_t)(greatest - least + 1));
}

static bool one_in(uint64_t *state, uint64_t count)
{
    return clqi_random_below(state, count) == 0;
}

/* Sizes at and around the widths of vectors and tiles. */
static int64_t channel_count(uint64_t *state)
{
    return one_in(state, 2) ? between(state, 1, 9) : 16 * between(state, 1, 9) + between(state, -1, 2) % 2;
}

static clqi_conv_axis random_axis(uint64_t *state, bool is_pointwise, int64_t longest)
{
    clqi_conv_axis axis = {.input = between(state, 1, longest), .kernel = 1, .stride = 1, .dilation = 1};
    axis.output = axis.input;
    if (is_pointwise)
        return axis;
    axis.kernel = one_in(state, 2) ? 3 : between(state, 1, 5);
    axis.stride = one_in(state, 2) ? 1 : between(state, 1, 3);
    axis.dilation = one_in(state, 4) ? between(state, 2, 5) : 1;
    axis.pad = one_in(state, 4) ? 0 : between(state, 0, 2 + axis.dilation);
    const int64_t spare = axis.input + axis.pad + between(state, 0, 3) - (axis.kernel - 1) * axis.dilation - 1;
    axis.output = spare < 0 ? 0 : spare / axis.stride + 1;
    return axis;
}

/* Either channel order, dense or with gaps along any axis. */
static void lay_out(uint64_t *state, clqi_conv *conv)
{
    int64_t *planar[] = {&conv->x.step, &conv->y.step, &conv->channel_step, &conv->image_step};
    int64_t *channels_last[] = {&conv->channel_step, &conv->x.step, &conv->y.step, &conv->image_step};
    const int64_t channels = conv->groups * conv->group_inputs;
    const int64_t planar_sizes[] = {conv->x.input, conv->y.input, channels, 1};
    const int64_t channels_last_sizes[] = {channels, conv->x.input, conv->y.input, 1};
    const bool is_planar = one_in(state, 3), has_gaps = one_in(state, 3);
    int64_t step = 1;
    for (size_t i = 0; i < 4; i++) {
        if (has_gaps && one_in(state, 3))
            step += one_in(state, 2) ? 16 : between(state, 1, 2);
        *(is_planar ? planar : channels_last)[i] = step;
        step *= (is_planar ? planar_sizes : channels_last_sizes)[i];
    }
}

static clqi_conv random_convolution(uint64_t *state, bool is_gemm, bool is_depthwise)
{
    static const clq_dtype outputs[] = {CLQ_I32, CLQ_F32, CLQ_U8, CLQ_I8};
    const bool is_pointwise = is_gemm || one_in(state, 5);
    clqi_conv conv = {.batch = is_gemm ? 1 : between(state, 1, 3), .group_inputs = 1, .group_outputs = 1};
    conv.groups = is_depthwise ? 1 + channel_count(state) : is_gemm || one_in(state, 2) ? 1 : between(state, 1, 4);
    conv.group_inputs = is_depthwise ? 1 : channel_count(state) * (is_gemm ? between(state, 1, 4) : 1);
    conv.group_outputs = is_depthwise ? 1 : channel_count(state);
    conv.y = random_axis(state, is_pointwise, is_gemm ? 1 : 9);
    conv.x = random_axis(state, is_pointwise, one_in(state, 2) ? 8 : is_gemm ? 300 : 40);
    while (is_depthwise && (conv.y.kernel != 3 || conv.x.kernel != 3) && !one_in(state, 4)) {
        conv.y = random_axis(state, false, 9);
        conv.x = random_axis(state, false, 20);
    }
    lay_out(state, &conv);
    conv.planar_output = !is_gemm && one_in(state, 3);
    conv.relu = one_in(state, 3);
    conv.input_dtype = one_in(state, 2) ? CLQ_U8 : CLQ_I8;
    conv.weight_dtype = one_in(state, 2) ? CLQ_U8 : CLQ_I8;
    conv.output_dtype = outputs[between(state, 0, 3)];
    conv.input_zero_point =
        (int32_t)between(state, 0, one_in(state, 3) ? 0 : 255) - (conv.input_dtype == CLQ_I8 ? 128 : 0);
    if (clq_dtype_size(conv.output_dtype) == 1)
        conv.output_zero_point = (int32_t)between(state, 0, 255) - (conv.output_dtype == CLQ_I8 ? 128 : 0);
    return conv;
}

static void check_case(clq_context *context, const clqi_operation *operation, const clqi_variant *variant,
                       const clqi_conv *conv, uint64_t seed)
{
    clqi_case problem = {.seed = seed, .pattern = (uint32_t)(seed % CLQI_CONV_PATTERN_COUNT)};
    memcpy(problem.parameters, conv, sizeof *conv);
    clqi_text_append(&problem.name, "%" PRIu64 " of %s", seed, variant->name);
    clqi_build *build = NULL;
    assert_ok(clqi_build_get(context, operation, variant, conv, NULL, &build, &test_error));
    assert_int_equal(build->failure.status, CLQ_OK);
    assert_ok(clqi_check_case(context, operation, build, &problem, &test_error));
}

static void check_random_cases(const clqi_operation *operation, const char *simulate, uint64_t thinning)
{
    clq_context *context = open_device(NULL, simulate);
    const bool is_gemm = operation == &clqi_gemm_operation;
    for (size_t i = 0; i < operation->variant_count; i++) {
        const clqi_variant *variant = &operation->variants[i];
        if (variant->runs_on && !variant->runs_on(clqi_device_traits(context->device)))
            continue;
        /* All variants share the step that a lesser device changes, and each costs seconds to compile. */
        if (simulate && (variant->prefers == CLQI_PREFERS_CPU || strstr(variant->name, "stand_in")))
            continue;
        const uint64_t wanted = (strstr(variant->name, "avx") ? CPU_CASES : GPU_CASES) / thinning;
        uint64_t state = i + thinning;
        for (uint64_t checked = 0; checked < wanted;) {
            const clqi_conv conv = random_convolution(&state, is_gemm, !is_gemm && one_in(&state, 4));
            const int64_t products = clqi_conv_pixels(&conv) * clqi_conv_outputs(&conv) * clqi_conv_depth(&conv);
            if (products > 0 && products <= MOST_PRODUCTS && clqi_variant_applies(context, variant, &conv))
                check_case(context, operation, variant, &conv, checked++);
        }
    }
    clq_context_destroy(context);
}

static void every_variant_passes_its_hard_cases(void **state)
{
    (void)state;
    check_every_variant(&clqi_gemm_operation, NULL);
    check_every_variant(&clqi_conv_operation, NULL);
    check_every_variant(&clqi_float_patches_operation, NULL);
    check_every_variant(&clqi_float_patches_operation, "discrete");
}

static void every_variant_matches_on_random_geometries(void **state)
{
    (void)state;
    check_random_cases(&clqi_gemm_operation, NULL, 2);
    check_random_cases(&clqi_conv_operation, NULL, 1);
}

/* A GEMM runs the very same kernels. */
static void a_lesser_device_gives_the_same_bits(void **state)
{
    (void)state;
    check_random_cases(&clqi_conv_operation, "discrete,inexact-float", 5);
}

/* Deep enough for a true sum to wrap, for a block to hold one tile, and for the CPU kernels to decline. */
static void deep_sums_match(void **state)
{
    (void)state;
    static const int64_t depths[] = {4100, 30001, 65536, 65537};
    clq_context *context = open_device(NULL, NULL);
    for (size_t turn = 0; turn < 2 * CLQI_COUNT(depths); turn++) {
        const int64_t depth = depths[turn / 2], rows = depth < 5000 ? 89 : 13;
        const bool is_transposed = turn % 2;
        const clqi_conv conv = {1,
                                1,
                                depth,
                                3,
                                {1, 1, 1, 1, 1, 0, 0},
                                {rows, rows, 1, 1, 1, 0, is_transposed ? 1 : depth},
                                .channel_step = is_transposed ? rows : 1,
                                .input_dtype = CLQ_U8,
                                .weight_dtype = CLQ_I8,
                                .output_dtype = CLQ_I32};
        for (size_t i = 0; i < clqi_gemm_operation.variant_count; i++) {
            const clqi_variant *variant = &clqi_gemm_operation.variants[i];
            if (clqi_variant_applies(context, variant, &conv) && (variant->prefers != CLQI_PREFERS_GPU || turn == 0))
                check_case(context, &clqi_gemm_operation, variant, &conv,
                           is_transposed ? CLQI_CONV_ASYMMETRIC : CLQI_CONV_EXTREME);
        }
    }
    clq_context_destroy(context);
}

/* Too large for one block of the CPU kernels, or for one staged rectangle. The last two have taps far apart. */
static void large_images_match(void **state)
{
    (void)state;
    static const int64_t shapes[][6] = {
        /* height, width, channels, groups, stride, dilation */
        {23, 23, 32, 1, 1, 1}, {3, 450, 30, 1, 1, 1}, {41, 40, 3, 1, 2, 1},  {9, 9, 9000, 1, 1, 1},
        {40, 70, 5, 5, 1, 1},  {41, 150, 5, 5, 2, 1}, {60, 70, 2, 2, 1, 36}, {5, 700, 6, 1, 1, 300},
    };
    clq_context *context = open_device(NULL, NULL);
    for (size_t turn = 0; turn < 2 * CLQI_COUNT(shapes); turn++) {
        const int64_t *s = shapes[turn / 2], stride = s[4], dilation = s[5];
        const int64_t width = s[1], channels = s[2], groups = s[3], rows = channels > 1000 ? 1 : 3;
        const bool is_planar = turn % 2;
        const int64_t x_step = is_planar ? 1 : channels;
        const clqi_conv conv = {
            .batch = 2,
            .groups = groups,
            .group_inputs = channels / groups,
            .group_outputs = groups > 1 ? 1 : 2,
            .y = {s[0], (s[0] - 1) / stride + 1, rows, stride, dilation, rows / 2 * dilation, width * x_step},
            .x = {width, (width - 1) / stride + 1, 3, stride, dilation, dilation, x_step},
            .image_step = s[0] * width * channels,
            .channel_step = is_planar ? s[0] * width : 1,
            .planar_output = is_planar,
            .input_dtype = CLQ_U8,
            .weight_dtype = CLQ_I8,
            .output_dtype = CLQ_I8,
        };
        for (size_t i = 0; i < clqi_conv_operation.variant_count; i++) {
            const clqi_variant *variant = &clqi_conv_operation.variants[i];
            if (variant->prefers == CLQI_PREFERS_CPU && clqi_variant_applies(context, variant, &conv))
                check_case(context, &clqi_conv_operation, variant, &conv, CLQI_CONV_SYMMETRIC);
        }
    }
    clq_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_passes_its_hard_cases),
        cmocka_unit_test(every_variant_matches_on_random_geometries),
        cmocka_unit_test(a_lesser_device_gives_the_same_bits),
        cmocka_unit_test(deep_sums_match),
        cmocka_unit_test(large_images_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
