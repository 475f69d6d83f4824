/* Integer layers through the public API, against values worked out by hand. */
#include <string.h>

#include "ops/convolution/layers.h"

static void sums_of_extremes_do_not_saturate(void **state)
{
    const uint8_t input[] = {255, 255};
    const int8_t weights[] = {127, 127, -128, -128};
    int32_t output[2] = {0};
    assert_ok(run_once(*state, TENSOR(CLQ_U8, input, 1, 2, 1, 1), TENSOR(CLQ_I8, weights, 2, 2, 1, 1), NULL, NULL,
                       TENSOR(CLQ_I32, output, 1, 2, 1, 1)));
    assert_int_equal(output[0], 64770);
    assert_int_equal(output[1], -65280);
}

static void uneven_strides_and_padding_keep_their_axes(void **state)
{
    static uint8_t ones[32 * 64];
    static int32_t output[16][64];
    memset(ones, 1, sizeof ones);
    assert_ok(run_once(*state, TENSOR(CLQ_U8, ones, 1, 1, 32, 64), TENSOR(CLQ_U8, ones, 1, 1, 2, 4),
                       CLQ_CONV_OPTIONS(.strides = CLQ_SIZES(2, 1), .pads = CLQ_SIZES(0, 1, 0, 2)), NULL,
                       TENSOR(CLQ_I32, output, 1, 1, 16, 64)));
    for (size_t y = 0; y < 16; y++)
        for (size_t x = 0; x < 64; x++)
            assert_int_equal(output[y][x], x == 63 ? 4 : x == 0 || x == 62 ? 6 : 8);
}

static void same_padding_reads_as_the_zero_point(void **state)
{
    const int8_t input[] = {-4, -3, -2}, weights[] = {1, 10}, zero_point = -5;
    const clq_layer_options *options = CLQ_LAYER_OPTIONS(.input_zero_point = TENSOR(CLQ_I8, &zero_point, 1));
    const int32_t expected[][3] = {{21, 32, 3}, {10, 21, 32}};
    for (int is_lower = 0; is_lower < 2; is_lower++) {
        int32_t output[3];
        assert_ok(run_once(*state, TENSOR(CLQ_I8, input, 1, 1, 3), TENSOR(CLQ_I8, weights, 1, 1, 2),
                           CLQ_CONV_OPTIONS(.padding = is_lower ? CLQ_PADDING_SAME_LOWER : CLQ_PADDING_SAME_UPPER),
                           options, TENSOR(CLQ_I32, output, 1, 1, 3)));
        assert_memory_equal(output, expected[is_lower], sizeof output);
    }
}

static void a_width_of_one_just_fits_a_padded_kernel(void **state)
{
    const uint8_t input = 7, weights[] = {1, 2, 3, 4, 5};
    int32_t output = 0;
    assert_ok(run_once(*state, TENSOR(CLQ_U8, &input, 1, 1, 1), TENSOR(CLQ_U8, weights, 1, 1, 5),
                       CLQ_CONV_OPTIONS(.pads = CLQ_SIZES(2, 2)), NULL, TENSOR(CLQ_I32, &output, 1, 1, 1)));
    assert_int_equal(output, 21);
}

static void a_sum_wraps(void **state)
{
    enum {
        DEPTH = 40000
    };
    static uint8_t full[DEPTH];
    int32_t output = 0;
    memset(full, 255, sizeof full);
    assert_ok(run_once(*state, TENSOR(CLQ_U8, full, DEPTH), TENSOR(CLQ_U8, full, 1, DEPTH), NULL, NULL,
                       TENSOR(CLQ_I32, &output, 1)));
    assert_int_equal(output, 2601000000 - 4294967296);
}

/* The sums, with the bias, are -3, -1, 1, 3, 5 and 127 for channel 0, and their negations for channel 1. */
static void the_last_step_rounds_to_even_and_clips(void **state)
{
    const uint8_t input[] = {0, 2, 4, 6, 8, 130};
    const int8_t weights[] = {1, -1};
    const int32_t bias[] = {-3, 3};
    const float scales[] = {0.5F, 4};
    const clq_tensor *x = TENSOR(CLQ_U8, input, 6, 1), *w = TENSOR(CLQ_I8, weights, 2, 1);
    clq_layer_options *options =
        CLQ_LAYER_OPTIONS(.output_dtype = CLQ_I8, .bias = TENSOR(CLQ_I32, bias, 2), .input_scale = 3,
                          .weight_scales = TENSOR(CLQ_F32, scales, 2), .output_scale = 3, .output_zero_point = 101);
    int8_t bytes[12];
    assert_ok(run_once(*state, x, w, NULL, options, TENSOR(CLQ_I8, bytes, 6, 2)));
    assert_memory_equal(bytes, ((int8_t[]){99, 113, 101, 105, 101, 97, 103, 89, 103, 81, 127, -128}), sizeof bytes);

    options->relu = true;
    assert_ok(run_once(*state, x, w, NULL, options, TENSOR(CLQ_I8, bytes, 6, 2)));
    assert_memory_equal(bytes, ((int8_t[]){101, 113, 101, 105, 101, 101, 103, 101, 103, 101, 127, 101}), sizeof bytes);

    float floats[12];
    options->output_dtype = CLQ_F32;
    options->output_scale = 0;
    options->output_zero_point = 0;
    assert_ok(run_once(*state, x, w, NULL, options, TENSOR(CLQ_F32, floats, 6, 2)));
    assert_memory_equal(floats, ((float[]){0, 36, 0, 12, 1.5F, 0, 4.5F, 0, 7.5F, 0, 190.5F, 0}), sizeof floats);
}

static void views_and_both_channel_orders_work(void **state)
{
    /* Two channels of two pixels, at every other byte. The weights are [K, N], as MatMulInteger has them. */
    const uint8_t input[] = {1, 99, 2, 99, 3, 99, 4}, weights[] = {11, 22, 33, 20, 40, 60},
                  zero_points[] = {10, 20, 30};
    const clq_layer_options *options = CLQ_LAYER_OPTIONS(.weight_zero_points = TENSOR(CLQ_U8, zero_points, 3));
    const int32_t planar[] = {31, 42, 62, 84, 93, 126}, channels_last[] = {31, 62, 93, 42, 84, 126};
    int32_t output[6];
    const clq_tensor kernel = {CLQ_U8, 3, {3, 2, 1}, {1, 3, 0}, (void *)weights, NULL};
    const clq_tensor ncw = {CLQ_U8, 3, {1, 2, 2}, {0, 4, 2}, (void *)input, NULL};
    const clq_tensor nwc = {CLQ_U8, 3, {1, 2, 2}, {0, 2, 4}, (void *)input, NULL};
    assert_ok(run_once(*state, &ncw, &kernel, NULL, options, TENSOR(CLQ_I32, output, 1, 3, 2)));
    assert_memory_equal(output, planar, sizeof output);
    assert_ok(
        run_once(*state, &ncw, &kernel, NULL, options, &(clq_tensor){CLQ_I32, 3, {1, 3, 2}, {6, 1, 3}, output, NULL}));
    assert_memory_equal(output, channels_last, sizeof output);
    assert_ok(run_once(*state, &nwc, &kernel, CLQ_CONV_OPTIONS(.channels_last = true), options,
                       &(clq_tensor){CLQ_I32, 3, {1, 2, 3}, {6, 1, 2}, output, NULL}));
    assert_memory_equal(output, planar, sizeof output);
    assert_ok(run_once(*state, &nwc, &(clq_tensor){CLQ_U8, 2, {3, 2}, {1, 3}, (void *)weights, NULL}, NULL, options,
                       TENSOR(CLQ_I32, output, 1, 2, 3)));
    assert_memory_equal(output, channels_last, sizeof output);
}

static clq_tensor in_buffer(clq_context *context, const clq_tensor *tensor)
{
    clq_tensor moved = *tensor;
    moved.data = NULL;
    assert_ok(clq_buffer_create(context, clq_tensor_bytes(tensor), &moved.buffer, &test_error));
    if (tensor->data)
        assert_ok(clq_buffer_write(moved.buffer, 0, tensor->data, clq_tensor_bytes(tensor), &test_error));
    return moved;
}

/* The layer swaps two channels and adds 1. */
static void one_layer_runs_any_size_and_data_stays_on_the_device(void **state)
{
    const uint8_t input[] = {1, 2, 3, 4, 5, 6, 7, 8}, swap[] = {0, 1, 1, 0};
    const int32_t bias[] = {1, 1};
    const float one = 1;
    const clq_tensor weights = in_buffer(*state, TENSOR(CLQ_U8, swap, 2, 2, 1));
    clq_layer *layer = NULL;
    assert_ok(clq_conv_create(*state, &weights, NULL,
                              CLQ_LAYER_OPTIONS(.output_dtype = CLQ_U8, .bias = TENSOR(CLQ_I32, bias, 2),
                                                .weight_scales = TENSOR(CLQ_F32, &one, 1), .input_scale = 1,
                                                .output_scale = 1),
                              &layer, &test_error));
    clq_buffer_destroy(weights.buffer);
    for (uint64_t batch = 0; batch <= 2; batch++) {
        const clq_tensor first = in_buffer(*state, TENSOR(CLQ_U8, input, batch, 2, batch == 1 ? 3 : 2));
        clq_tensor second;
        assert_ok(clq_layer_describe(layer, &first, &second, &test_error));
        second = in_buffer(*state, &second);
        assert_ok(clq_layer_run(layer, &first, &second, &test_error));
        assert_ok(clq_layer_run(layer, &second, &first, &test_error));
        uint8_t output[sizeof input];
        assert_ok(clq_buffer_read(first.buffer, 0, output, clq_tensor_bytes(&first), &test_error));
        for (size_t i = 0; i < clq_tensor_bytes(&first); i++)
            assert_int_equal(output[i], input[i] + 2);
        clq_buffer_destroy(first.buffer);
        clq_buffer_destroy(second.buffer);
    }
    clq_layer_destroy(layer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_of_extremes_do_not_saturate),
        cmocka_unit_test(uneven_strides_and_padding_keep_their_axes),
        cmocka_unit_test(same_padding_reads_as_the_zero_point),
        cmocka_unit_test(a_width_of_one_just_fits_a_padded_kernel),
        cmocka_unit_test(a_sum_wraps),
        cmocka_unit_test(the_last_step_rounds_to_even_and_clips),
        cmocka_unit_test(views_and_both_channel_orders_work),
        cmocka_unit_test(one_layer_runs_any_size_and_data_stays_on_the_device),
    };
    return run_everywhere(tests);
}
