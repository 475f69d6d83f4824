/* Small inputs whose results were worked out by hand. The device's context also runs the reference on each. */
#include <float.h>
#include <math.h>

#include "base/size.h"
#include "reference/floats.h"
#include "support/quantize.h"

static uint8_t byte_at(const clq_tensor *part, size_t index)
{
    return ((const uint8_t *)part->data)[index];
}

static float float_at(const clq_tensor *part, size_t index)
{
    return clqi_load_float(part->data, part->dtype, index);
}

static clq_quantized quantized_row(void **context, const float *values, size_t count,
                                   const clq_quantize_options *options)
{
    const clq_tensor input = matrix_of(CLQ_F32, 1, count, values);
    return quantized(*context, &input, options);
}

static uint8_t mx_byte(void **context, const char *scheme, clq_scale_rule rule, float largest)
{
    const float block[32] = {largest};
    clq_quantized result = quantized_row(
        context, block, 32, CLQ_QUANTIZE_OPTIONS(.scheme = scheme, .scale_rule = rule, .allow_not_finite = true));
    const uint8_t byte = byte_at(&result.scales, 0);
    clq_quantized_free(&result);
    return byte;
}

static void mxfp4_ties_go_to_even(void **state)
{
    const float block[32] = {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5, 6, -0.25F, 0.25000006F};
    const uint8_t packed[] = {0x20, 0x42, 0x64, 0x76, 0x18};
    clq_quantized result = quantized_row(state, block, 32, CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp4"));
    assert_int_equal(byte_at(&result.scales, 0), 127);
    assert_memory_equal(result.codes.data, packed, sizeof packed);
    clq_quantized_free(&result);
}

static void signed_scales_put_the_extreme_on_the_longer_side(void **state)
{
    /* Each group is exact with a step of an eighth of its extreme, which only level -8 can reach. */
    const float values[] = {4, -3.5F, 0.5F, 0, -16, 14, 2, -6, 0, 0, 0, 0};
    const uint8_t packed[] = {0x78, 0x0F, 0x78, 0xD1, 0, 0};
    clq_quantized result = quantized_row(state, values, 12,
                                         CLQ_QUANTIZE_OPTIONS(.scheme = "int4", .scale_rule = CLQ_RULE_SIGNED,
                                                              .group_size = 4, .scale_dtype = CLQ_BF16));
    assert_true(float_at(&result.scales, 0) == -0.5F && float_at(&result.scales, 1) == 2 &&
                float_at(&result.scales, 2) == 1);
    assert_memory_equal(result.codes.data, packed, sizeof packed);
    float *restored = dequantized(*state, &result);
    for (size_t i = 0; i < CLQI_COUNT(values); i++)
        assert_true(restored[i] == values[i]);
    free(restored);
    clq_quantized_free(&result);
}

static void mx_rules_step_where_they_should(void **state)
{
    assert_int_equal(mx_byte(state, "mxfp8", CLQ_RULE_RCEIL, 0x1.cp-12F), 107);
    assert_int_equal(mx_byte(state, "mxfp8", CLQ_RULE_RCEIL, 0x1.c00002p-12F), 108);
    assert_int_equal(mx_byte(state, "mxfp8", CLQ_RULE_RCEIL, 0), 0);
    assert_int_equal(mx_byte(state, "mxfp8", CLQ_RULE_RCEIL, -INFINITY), 254);
    assert_int_equal(mx_byte(state, "mxfp8", CLQ_RULE_FLOOR, INFINITY), 247);
    assert_int_equal(mx_byte(state, "mxfp4", CLQ_RULE_FLOOR, 7.99F), 127);
    assert_int_equal(mx_byte(state, "mxfp4", CLQ_RULE_EVEN, 0x1.bffffep2F), 127);
    assert_int_equal(mx_byte(state, "mxfp4", CLQ_RULE_EVEN, 7), 128);
    assert_int_equal(mx_byte(state, "mxfp4", CLQ_RULE_EVEN, FLT_MAX), 253);
    assert_int_equal(mx_byte(state, "mxfp4", CLQ_RULE_EVEN, NAN), 255);
    /* 7 is as far from 6 as from 8. */
    assert_int_equal(mx_byte(state, "mxfp4", CLQ_RULE_SEARCH, 7), 127);
    assert_int_equal(mx_byte(state, "mxfp4", CLQ_RULE_SEARCH, 0x1.c00002p2F), 128);
}

static void extreme_mx_scales_dequantize(void **state)
{
    const float zeros[3 * 32] = {0};
    clq_quantized result = quantized_row(state, zeros, CLQI_COUNT(zeros), CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp8"));
    uint8_t *codes = result.codes.data;
    memcpy(result.scales.data, (uint8_t[]){0, 255, 254}, 3);
    codes[0] = codes[32] = 0x38;
    codes[64] = 0xFE;
    float *values = dequantized(*state, &result);
    assert_int_equal(clqi_f32_bits(values[0]), 0x00400000);
    assert_true(isnan(values[32]) && isnan(values[33]));
    assert_true(values[64] == -FLT_MAX);
    free(values);
    clq_quantized_free(&result);
}

static void nvfp4_scales_stay_usable(void **state)
{
    const clq_quantize_options *options = CLQ_QUANTIZE_OPTIONS(.scheme = "nvfp4", .scale_rule = CLQ_RULE_MAX);
    float values[48] = {0};
    for (int i = 0; i < 16; i++) {
        values[i] = 1;
        values[32 + i] = 1e-6F;
    }
    clq_quantized result = quantized_row(state, values, 48, options);
    assert_true(float_at(&result.global_scale, 0) == 2688);
    assert_memory_equal(result.scales.data, ((uint8_t[]){0x7E, 0x08, 0x08}), 3);
    assert_int_equal(byte_at(&result.codes, 0), 0x77);
    clq_quantized_free(&result);

    for (int is_tiny = 0; is_tiny < 2; is_tiny++) {
        result = quantized_row(state, (float[16]){is_tiny ? 1e-37F : 0}, 16, options);
        assert_true(float_at(&result.global_scale, 0) == (is_tiny ? 0x1p100F : 1));
        clq_quantized_free(&result);
    }
}

static void small_rows_keep_small_scales(void **state)
{
    const uint16_t halves[] = {0, 17};     /* 1.01e-6 */
    const uint16_t brains[] = {0x3C24, 0}; /* 0.01001 */
    clq_tensor input = matrix_of(CLQ_F16, 1, 2, halves);
    clq_quantized result = quantized(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "int8", .scale_dtype = CLQ_F16));
    assert_true(float_at(&result.scales, 0) == 0x1p-24F);
    assert_int_equal(byte_at(&result.codes, 1), 17);
    clq_quantized_free(&result);

    input = matrix_of(CLQ_BF16, 1, 2, brains);
    result = quantized(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "int8", .scale_dtype = CLQ_BF16));
    assert_true(fabsf(float_at(&result.scales, 0) - 7.88e-5F) < 0.03e-5F);
    clq_quantized_free(&result);
}

static void asymmetric_ranges_hold_zero(void **state)
{
    const float values[] = {5, 10, 15, -3, -15, -6, 0, 0, 0, -2, 0.5F, 28};
    const clq_tensor input = matrix_of(CLQ_F32, 4, 3, values);
    clq_quantized result = quantized(
        *state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "int4", .scale_rule = CLQ_RULE_MAX, .asymmetric = true));
    assert_memory_equal(result.scales.data, ((float[]){1, 1, 1, 2}), 16);
    assert_memory_equal(result.zero_points.data, ((int32_t[]){0, 15, 0, 1}), 16);
    assert_memory_equal(result.codes.data, ((uint8_t[]){0xA5, 0x0F, 0x0C, 0x09, 0, 0, 0x10, 0x0F}), 8);
    clq_quantized_free(&result);
}

static void signed_codes_are_twos_complement_or_biased(void **state)
{
    const float values[] = {-7.5F, 7.5F, -1, 2.5F};
    for (int is_biased = 0; is_biased < 2; is_biased++) {
        clq_quantized result = quantized_row(
            state, values, 4,
            CLQ_QUANTIZE_OPTIONS(.scheme = "int4", .scale_rule = CLQ_RULE_MAX, .biased_codes = is_biased));
        float *restored = dequantized(*state, &result);
        assert_memory_equal(result.codes.data, is_biased ? "\xF0\xA7" : "\x78\x2F", 2);
        assert_memory_equal(restored, ((float[]){-8, 7, -1, 2}), sizeof values);
        free(restored);
        clq_quantized_free(&result);
    }
}

/* Biased, the rows are 0 7 3 and 6 4 7. Their nine bits are 011 111 000 and 111 100 110, with the first code lowest. */
static void a_row_of_codes_is_a_stream_of_bits(void **state)
{
    const float values[2][3] = {{-3.5F, 3, -1}, {4, 0, 7}};
    const clq_tensor input = matrix_of(CLQ_F32, 2, 3, values);
    clq_quantized result = quantized(
        *state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "int3", .scale_rule = CLQ_RULE_MAX, .biased_codes = true));
    assert_int_equal(result.codes.shape[1], 2);
    assert_memory_equal(result.codes.data, ((uint8_t[]){0xF8, 0x00, 0xE6, 0x01}), 4);
    float *restored = dequantized(*state, &result);
    assert_memory_equal(restored, ((float[]){-4, 3, -1, 4, 0, 6}), sizeof values);
    free(restored);
    clq_quantized_free(&result);
}

/* With an odd zero point, a tie rounds one way before it is added and the other way after. */
static void the_arithmetics_differ_on_a_tie(void **state)
{
    const float values[] = {-1, 254, 0.5F};
    for (clq_arithmetic arithmetic = CLQ_ARITHMETIC_DIVIDE; arithmetic <= CLQ_ARITHMETIC_RECIPROCAL; arithmetic++) {
        clq_quantized result =
            quantized_row(state, values, 3, CLQ_QUANTIZE_OPTIONS(.scheme = "uint8", .arithmetic = arithmetic));
        assert_int_equal(byte_at(&result.codes, 2), arithmetic == CLQ_ARITHMETIC_DIVIDE ? 1 : 2);
        clq_quantized_free(&result);
    }
}

static void a_channel_gets_its_own_scale(void **state)
{
    const float values[2][3][2] = {{{1, 127}, {2, 3}, {0, 0}}, {{4, 5}, {-254, 6}, {0, 0}}};
    const clq_tensor input = {.dtype = CLQ_F32, .rank = 3, .shape = {2, 3, 2}, .data = (void *)values};
    clq_quantized result =
        quantized(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "int8", .grouping = CLQ_GROUPING_AXIS, .axis = -2));
    assert_memory_equal(result.scales.shape, ((uint64_t[]){1, 3, 1}), 24);
    assert_memory_equal(result.scales.data, ((float[]){1, 2, 1}), 12);
    assert_memory_equal(result.codes.data, ((int8_t[]){1, 127, 1, 2, 0, 0, 4, 5, -127, 3, 0, 0}), 12);
    clq_quantized_free(&result);
}

static void swizzled_padding_is_zero(void **state)
{
    static float values[130][96];
    for (size_t i = 0; i < 130 * 96; i++)
        values[i / 96][i % 96] = i == 129 * 96 + 64 ? 896 : 448;
    const clq_tensor input = matrix_of(CLQ_F32, 130, 96, values);
    clq_quantized result =
        quantized(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp8", .layout = CLQ_LAYOUT_SWIZZLED));
    size_t zeros = 0;
    assert_int_equal(clq_tensor_bytes(&result.scales), 1024);
    for (size_t i = 0; i < 1024; i++)
        zeros += byte_at(&result.scales, i) == 0;
    assert_int_equal(zeros, 634);
    assert_int_equal(byte_at(&result.scales, 512 + 16 + 2), 128);
    float *restored = dequantized(*state, &result);
    assert_memory_equal(restored, values, sizeof values);
    free(restored);
    clq_quantized_free(&result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mxfp4_ties_go_to_even),
        cmocka_unit_test(signed_scales_put_the_extreme_on_the_longer_side),
        cmocka_unit_test(mx_rules_step_where_they_should),
        cmocka_unit_test(extreme_mx_scales_dequantize),
        cmocka_unit_test(nvfp4_scales_stay_usable),
        cmocka_unit_test(small_rows_keep_small_scales),
        cmocka_unit_test(asymmetric_ranges_hold_zero),
        cmocka_unit_test(signed_codes_are_twos_complement_or_biased),
        cmocka_unit_test(a_row_of_codes_is_a_stream_of_bits),
        cmocka_unit_test(the_arithmetics_differ_on_a_tie),
        cmocka_unit_test(a_channel_gets_its_own_scale),
        cmocka_unit_test(swizzled_padding_is_zero),
    };
    return cmocka_run_group_tests(tests, open_shared_device, close_shared_device);
}
