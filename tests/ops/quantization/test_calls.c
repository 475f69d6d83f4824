/* What clq_quantize() refuses, and the kinds of memory and shape that it takes. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "dispatch/context.h"
#include "ops/quantization/hard_values.h"
#include "support/quantize.h"

enum {
    ROWS = 300,
    COLUMNS = 256,
};

static float weights[ROWS * COLUMNS];

static clq_tensor fresh_weights(void)
{
    clqi_fill_gaussian(weights, CLQ_F32, CLQI_COUNT(weights), 1);
    return matrix_of(CLQ_F32, ROWS, COLUMNS, weights);
}

static void wrong_options_are_named(void **state)
{
    (void)state;
    const struct {
        clq_quantize_options options;
        const char *message;
    } cases[] = {
        {{.scheme = "mxfp5"}, "unknown scheme 'mxfp5'; choose from mxfp4, mxfp8"},
        {{.scheme = NULL}, "no scheme is given"},
        {{.scheme = "nvfp4", .scale_rule = CLQ_RULE_EVEN}, "no scale rule 'even'; choose from search, max"},
        {{.scheme = "mxfp4", .group_size = 64}, "always has blocks of 32"},
        {{.scheme = "mxfp4", .layout = CLQ_LAYOUT_NZ}, "no layout 'nz'"},
        {{.scheme = "mxfp8", .grouping = CLQ_GROUPING_TENSOR}, "a scale for each block"},
        {{.scheme = "mxfp8", .grouping = CLQ_GROUPING_BLOCK_AXIS, .layout = CLQ_LAYOUT_NZ}, "along the columns"},
        {{.scheme = "mxfp8", .arithmetic = CLQ_ARITHMETIC_RECIPROCAL}, "one arithmetic"},
        {{.scheme = "int8", .grouping = CLQ_GROUPING_BLOCK_AXIS}, "only MX"},
        {{.scheme = "int8", .grouping = CLQ_GROUPING_AXIS, .axis = 2}, "no axis 2"},
        {{.scheme = "int8", .grouping = CLQ_GROUPING_TENSOR, .group_size = 8}, "cannot be combined"},
        {{.scheme = "int8", .asymmetric = true}, "no zero points"},
        {{.scheme = "int8", .scale_dtype = CLQ_I32}, "f32, f16 or bf16"},
        {{.scheme = "int4", .given_scales = true, .scale_rule = CLQ_RULE_SEARCH}, "nothing to search"},
        {{.scheme = "int4", .asymmetric = true, .scale_rule = CLQ_RULE_SIGNED}, "for symmetric codes"},
        {{.scheme = "fp8", .biased_codes = true}, "cannot be biased"},
        {{.scheme = "nvfp4", .global_scale = NAN}, "the global scale is nan"},
    };
    const clq_tensor input = fresh_weights();
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clq_quantize_options options = cases[i].options;
        clq_quantized result;
        options.size = sizeof options;
        assert_fails(clq_quantized_describe(&input, &options, &result, &test_error), CLQ_INVALID_ARGUMENT,
                     cases[i].message);
    }
}

static void wrong_tensors_are_named(void **state)
{
    clq_tensor input = fresh_weights();
    clq_quantized result = quantized(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "int8"));
    assert_fails(
        clq_quantize(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "int8", .group_size = 32), &result, &test_error),
        CLQ_INVALID_ARGUMENT, "the scales must be f32 [300, 8]");
    input.shape[0]--;
    assert_fails(clq_dequantize(*state, &result, &input, &test_error), CLQ_INVALID_ARGUMENT, "must have the shape");
    input.dtype = CLQ_I32;
    assert_fails(clq_quantize(*state, &input, NULL, &result, &test_error), CLQ_INVALID_ARGUMENT, "the input is i32");
    input = matrix_of(CLQ_F32, 1ULL << 40, 1ULL << 40, weights);
    assert_fails(clq_quantize(*state, &input, NULL, &result, &test_error), CLQ_INVALID_ARGUMENT, "overflows");
    clq_quantized_free(&result);
}

static void the_first_bad_value_is_named(void **state)
{
    const clq_tensor input = fresh_weights();
    weights[200 * COLUMNS + 3] = -INFINITY;
    weights[299 * COLUMNS] = NAN;
    for (size_t i = 0; clq_scheme_at(i); i++) {
        clq_quantized result;
        assert_fails(try_quantize(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = clq_scheme_at(i)->name), &result),
                     CLQ_NOT_FINITE, "the value at [200, 3] is infinite");
        clq_quantized_free(&result);
    }
}

static void given_scales_are_used_and_checked(void **state)
{
    const float values[] = {-1, 0.25F, 0.75F, 1e30F};
    const clq_tensor input = matrix_of(CLQ_F32, 2, 2, values);
    float scale = 0.5F;
    int32_t zero_point = 10;
    uint8_t codes[4];
    clq_quantized parts;
    assert_ok(clq_quantized_describe(
        &input, CLQ_QUANTIZE_OPTIONS(.scheme = "uint8", .grouping = CLQ_GROUPING_TENSOR, .given_scales = true), &parts,
        &test_error));
    parts.codes.data = codes;
    parts.scales.data = &scale;
    parts.zero_points.data = &zero_point;
    assert_ok(clq_quantize(*state, &input, NULL, &parts, &test_error));
    assert_memory_equal(codes, ((uint8_t[]){8, 10, 12, 255}), 4);
    zero_point = 256;
    assert_fails(clq_quantize(*state, &input, NULL, &parts, &test_error), CLQ_INVALID_ARGUMENT, "zero point 0 is 256");
    scale = 0;
    assert_fails(clq_quantize(*state, &input, NULL, &parts, &test_error), CLQ_INVALID_ARGUMENT, "scale 0 is 0");
}

static void empty_tensors_and_scalars_work(void **state)
{
    const clq_tensor shapes[] = {
        matrix_of(CLQ_F32, 0, 64, NULL),
        matrix_of(CLQ_F32, 5, 0, NULL),
        {.dtype = CLQ_F32, .data = (float[]){3.5F}},
    };
    for (size_t i = 0; i < CLQI_COUNT(shapes); i++) {
        clq_quantized result =
            quantized(*state, &shapes[i], CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp8", .layout = CLQ_LAYOUT_NZ));
        float *restored = dequantized(*state, &result);
        assert_int_equal(clq_tensor_bytes(&result.codes), shapes[i].data ? 16 * 64 : 0);
        assert_true(!shapes[i].data || *restored == 3.5F);
        free(restored);
        clq_quantized_free(&result);
    }
}

static void data_can_stay_on_the_device(void **state)
{
    const clq_quantize_options *options = CLQ_QUANTIZE_OPTIONS(.scheme = "nvfp4", .layout = CLQ_LAYOUT_SWIZZLED);
    clq_tensor input = fresh_weights();
    clq_quantized expected = quantized(*state, &input, options);
    clq_quantized actual;
    clq_context *context;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .simulate = "discrete"), &context, &test_error));
    assert_ok(clq_quantized_describe(&input, options, &actual, &test_error));
    clq_tensor *tensors[] = {&input, &actual.codes, &actual.scales, &actual.global_scale};
    for (size_t i = 0; i < CLQI_COUNT(tensors); i++)
        assert_ok(clq_buffer_create(context, clq_tensor_bytes(tensors[i]), &tensors[i]->buffer, &test_error));
    assert_ok(clq_buffer_write(input.buffer, 0, weights, sizeof weights, &test_error));
    input.data = NULL;
    assert_ok(clq_quantize(context, &input, NULL, &actual, &test_error));

    assert_ok(clq_quantized_allocate(&actual, &test_error));
    for (size_t i = 1; i < CLQI_COUNT(tensors); i++)
        assert_ok(clq_buffer_read(tensors[i]->buffer, 0, tensors[i]->data, clq_tensor_bytes(tensors[i]), &test_error));
    assert_same_quantized(&actual, &expected);
    for (size_t i = 0; i < CLQI_COUNT(tensors); i++)
        clq_buffer_destroy(tensors[i]->buffer);
    clq_quantized_free(&actual);
    clq_quantized_free(&expected);
    clq_context_destroy(context);
}

static void tensors_larger_than_a_buffer_go_in_bands(void **state)
{
    const clq_quantize_options cases[] = {
        {sizeof *cases, .scheme = "nvfp4"},
        {sizeof *cases, .scheme = "fp8-block"},
        {sizeof *cases, .scheme = "uint8"},
        {sizeof *cases, .scheme = "uint8", .grouping = CLQ_GROUPING_TENSOR},
        {sizeof *cases, .scheme = "mxfp8", .grouping = CLQ_GROUPING_BLOCK_AXIS},
    };
    const clq_tensor input = fresh_weights();
    clq_context *small = open_device(NULL, NULL);
    small->info.max_buffer_bytes = 140 * COLUMNS * sizeof(float);
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clq_quantized whole = quantized(*state, &input, &cases[i]);
        clq_quantized banded = quantized(small, &input, &cases[i]);
        float *expected = dequantized(*state, &whole);
        float *actual = dequantized(small, &banded);
        assert_same_quantized(&banded, &whole);
        assert_memory_equal(actual, expected, sizeof weights);
        free(expected);
        free(actual);
        clq_quantized_free(&whole);
        clq_quantized_free(&banded);
    }
    clq_context_destroy(small);
}

static void extremes_hold_zero(void **state)
{
    const clq_tensor input = matrix_of(CLQ_F32, 1, 3, (float[]){-3, -0.5F, -7});
    float least = 1;
    float greatest = 1;
    assert_ok(clq_tensor_extremes(*state, &input, &least, &greatest, &test_error));
    assert_true(least == -7 && greatest == 0);
    assert_true(clq_nvfp4_global_scale(4) == 672);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_options_are_named),
        cmocka_unit_test(wrong_tensors_are_named),
        cmocka_unit_test(the_first_bad_value_is_named),
        cmocka_unit_test(given_scales_are_used_and_checked),
        cmocka_unit_test(empty_tensors_and_scalars_work),
        cmocka_unit_test(data_can_stay_on_the_device),
        cmocka_unit_test(tensors_larger_than_a_buffer_go_in_bands),
        cmocka_unit_test(extremes_hold_zero),
    };
    return cmocka_run_group_tests(tests, open_shared_device, close_shared_device);
}
