/* Every refusal of a layer, with its own message. */
#include <math.h>

#include "ops/convolution/layers.h"

static _Alignas(4) uint8_t zeros[4096], results[4096];

#define INPUT TENSOR(CLQ_U8, zeros, 1, 4, 5, 5)
#define WEIGHTS TENSOR(CLQ_I8, zeros, 6, 4, 3, 3)
#define OUTPUT TENSOR(CLQ_I32, results, 1, 6, 3, 3)

#define assert_refused(input, weights, geometry, options, output, fragment) \
    assert_fails(run_once(*state, input, weights, geometry, options, output), CLQ_INVALID_ARGUMENT, fragment)
#define assert_bad_geometry(fragment, ...) \
    assert_refused(INPUT, WEIGHTS, CLQ_CONV_OPTIONS(__VA_ARGS__), NULL, OUTPUT, fragment)
#define assert_bad_options(fragment, ...) \
    assert_refused(INPUT, WEIGHTS, NULL, CLQ_LAYER_OPTIONS(__VA_ARGS__), OUTPUT, fragment)

static void bad_geometry_is_refused(void **state)
{
    assert_ok(run_once(*state, INPUT, WEIGHTS, NULL, NULL, OUTPUT));
    assert_bad_geometry("width is 5 after padding, smaller than the dilated kernel's 7", .dilations = CLQ_SIZES(1, 3));
    assert_bad_geometry("height is 6 after padding", .dilations = CLQ_SIZES(3, 1), .pads = CLQ_SIZES(0, 0, 1, 0));
    assert_bad_geometry("a stride is 0", .strides = CLQ_SIZES(1, 0));
    assert_bad_geometry("a dilation is 0", .dilations = CLQ_SIZES(0, 1));
    assert_bad_geometry("a group count is 0", .groups = CLQ_SIZES(0));
    assert_bad_geometry("a padding is -1", .pads = CLQ_SIZES(0, 0, 0, -1));
    assert_bad_geometry("number of strides is 1; these weights need 2", .strides = CLQ_SIZES(1));
    assert_bad_geometry("number of dilations is 3", .dilations = CLQ_SIZES(1, 1, 1));
    assert_bad_geometry("number of paddings is 2; these weights need 4", .pads = CLQ_SIZES(1, 1));
    assert_bad_geometry("not both", .pads = CLQ_SIZES(1, 1, 1, 1), .padding = CLQ_PADDING_SAME_UPPER);
    assert_bad_geometry("no kind of padding", .padding = (clq_padding)3);
    assert_bad_geometry("6 output channels do not divide into 4 groups", .groups = CLQ_SIZES(4));
    assert_bad_geometry("4 input channels do not divide into 3 groups", .groups = CLQ_SIZES(3));
    assert_bad_geometry("4 channels (axis 1), and the weights take 8", .groups = CLQ_SIZES(2));
    assert_bad_geometry("5 channels (axis 3), and the weights take 4", .channels_last = true);
}

static void bad_options_are_refused(void **state)
{
    const int32_t too_large = 128;
    const float one = 1, huge = 1e30F, nan = NAN;
    const clq_tensor *scale = TENSOR(CLQ_F32, &one, 1);
    assert_bad_options("input zero point has 2 values", .input_zero_point = TENSOR(CLQ_U8, zeros, 2));
    assert_bad_options("input zero point is f32", .input_zero_point = scale);
    assert_bad_options("5 weight zero points", .weight_zero_points = TENSOR(CLQ_I8, zeros, 5));
    assert_bad_options("is 128, outside the range of i8", .weight_zero_points = TENSOR(CLQ_I32, &too_large, 1));
    assert_bad_options("the bias has 1 values", .bias = TENSOR(CLQ_I32, zeros, 1));
    assert_bad_options("the bias is f32", .bias = TENSOR(CLQ_F32, zeros, 6));
    assert_bad_options("no memory for the bias", .bias = TENSOR(CLQ_I32, NULL, 6));
    assert_bad_options("2 weight scales", .weight_scales = TENSOR(CLQ_F32, zeros, 2));
    assert_bad_options("scales need the output dtype", .weight_scales = scale);
    assert_bad_options("needs the output dtype u8 or i8", .output_scale = 1);
    assert_bad_options("input dtype must be u8 or i8", .input_dtype = CLQ_F32);
    assert_bad_options("output dtype must be", .output_dtype = CLQ_F16);
    assert_bad_options("u8 output needs f32 weight scales", .output_dtype = CLQ_U8);
    assert_bad_options("input scale must be finite", .output_dtype = CLQ_F32, .weight_scales = scale,
                       .input_scale = NAN);
    assert_bad_options("output scale must be", .output_dtype = CLQ_U8, .weight_scales = scale, .input_scale = 1);
    assert_bad_options("output zero point is -1", .output_dtype = CLQ_U8, .weight_scales = scale, .input_scale = 1,
                       .output_scale = 1, .output_zero_point = -1);
    for (const float *bad = &huge; bad; bad = bad == &huge ? &nan : NULL)
        assert_fails(run_once(*state, INPUT, WEIGHTS, NULL,
                              CLQ_LAYER_OPTIONS(.output_dtype = CLQ_F32, .weight_scales = TENSOR(CLQ_F32, bad, 1),
                                                .input_scale = huge),
                              OUTPUT),
                     CLQ_NOT_FINITE, "channel 0");
    assert_refused(INPUT, TENSOR(CLQ_F32, zeros, 6, 4, 3, 3), NULL, CLQ_LAYER_OPTIONS(.relu = true), OUTPUT,
                   "the only option is the bias");
}

static void bad_tensors_are_refused(void **state)
{
    const clq_tensor *matrix = TENSOR(CLQ_I8, zeros, 6, 4);
    assert_refused(INPUT, TENSOR(CLQ_F16, zeros, 6, 4, 3, 3), NULL, NULL, OUTPUT, "must be u8, i8 or f32");
    assert_refused(INPUT, TENSOR(CLQ_I8, zeros, 0, 4, 3, 3), NULL, NULL, OUTPUT, "the weights are empty");
    assert_refused(INPUT, TENSOR(CLQ_I8, zeros, 6), NULL, NULL, OUTPUT, "OIW or OIHW");
    assert_refused(INPUT, TENSOR(CLQ_I8, zeros, 6, 4, 3), NULL, NULL, OUTPUT, "has rank 4, and the weights 3");
    assert_refused(TENSOR(CLQ_I8, zeros, 1, 4, 5, 5), WEIGHTS, NULL, NULL, OUTPUT, "input_dtype is u8");
    assert_refused(INPUT, WEIGHTS, NULL, NULL, TENSOR(CLQ_I32, results, 1, 6, 5, 5), "gives i32 [1, 6, 3, 3]");
    assert_refused(INPUT, WEIGHTS, NULL, NULL, TENSOR(CLQ_I32, zeros + 96, 1, 6, 3, 3), "overlaps");
    assert_refused(INPUT, WEIGHTS, NULL, NULL, (&(clq_tensor){CLQ_I32, 4, {1, 6, 3, 3}, {0, 12, 4, 1}, results, NULL}),
                   "must be dense");
    assert_refused(INPUT, matrix, NULL, NULL, OUTPUT, "5 columns, and the weights take 4");
    assert_fails(
        run_once(*state, &(clq_tensor){CLQ_U8, 3, {2, 2, 4}, {16, 4, 1}, zeros, NULL}, matrix, NULL, NULL, OUTPUT),
        CLQ_UNSUPPORTED, "not evenly spaced");
    assert_refused(NULL, WEIGHTS, NULL, NULL, OUTPUT, "the input is NULL");
    assert_fails(run_once(NULL, INPUT, WEIGHTS, NULL, NULL, OUTPUT), CLQ_INVALID_ARGUMENT, "needs a context");

    clq_tensor output = *TENSOR(CLQ_I32, NULL, 1, 6, 3, 3);
    assert_ok(clq_buffer_create(*state, 215, &output.buffer, &test_error));
    assert_refused(INPUT, WEIGHTS, NULL, NULL, &output, "has 215 bytes, and needs 216");
    output.dtype = CLQ_F32;
    assert_refused(TENSOR(CLQ_F32, zeros, 1, 4, 5, 5), TENSOR(CLQ_F32, zeros, 6, 4, 3, 3), NULL, NULL, &output,
                   "has 215 bytes, and needs 216");
    clq_buffer_destroy(output.buffer);
}

static void sizes_that_overflow_are_refused(void **state)
{
    const uint64_t big = (uint64_t)1 << 31;
    assert_bad_geometry("a stride is 9223372036854775807", .strides = CLQ_SIZES(1, INT64_MAX));
    assert_bad_geometry("padded width overflows", .pads = CLQ_SIZES(0, 1 << 30, 0, 1 << 30));
    assert_bad_geometry("output pixels overflows", .pads = CLQ_SIZES(1 << 20, 1 << 20, 0, 0));
    assert_refused(TENSOR(CLQ_U8, zeros, big, 4, big, big), WEIGHTS, NULL, NULL, OUTPUT, "input overflows");
    assert_refused(INPUT, TENSOR(CLQ_I8, zeros, big, 4, 3, 3), NULL, NULL, OUTPUT, "output channels overflows");
    assert_refused(INPUT, TENSOR(CLQ_I8, zeros, 1, 4, big, 3), NULL, NULL, OUTPUT, "a channel's weights overflows");
    assert_refused((&(clq_tensor){CLQ_U8, 4, {1, 4, 5, 5}, {1, UINT64_MAX, 5, 1}, zeros, NULL}), WEIGHTS, NULL, NULL,
                   OUTPUT, "strides of the input overflow");
}

static void the_shape_needs_no_memory(void **state)
{
    (void)state;
    clq_tensor output = {0};
    assert_ok(clq_conv_output_shape(
        TENSOR(CLQ_U8, NULL, 0, 224, 225, 3), TENSOR(CLQ_I8, NULL, 64, 3, 7, 7),
        CLQ_CONV_OPTIONS(.strides = CLQ_SIZES(2, 2), .padding = CLQ_PADDING_SAME_UPPER, .channels_last = true), &output,
        &test_error));
    assert_int_equal(output.rank, 4);
    assert_memory_equal(output.shape, ((uint64_t[]){0, 112, 113, 64}), 4 * sizeof(uint64_t));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_geometry_is_refused),   cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(bad_tensors_are_refused),   cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(the_shape_needs_no_memory),
    };
    return run_everywhere(tests);
}
