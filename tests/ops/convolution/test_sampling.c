/* The sampling check of an integer layer: it passes right results wherever the data is, and catches a wrong one. */
#include "dispatch/dispatch.h"
#include "ops/convolution/integer.h"
#include "ops/convolution/layers.h"
#include "ops/convolution/problem.h"

enum {
    SIDE = 256,
    CHANNELS = 3,
};

static void check_sampling(clq_context *context, int64_t channel_step, int64_t pixel_step)
{
    static uint8_t input[CHANNELS * SIDE * SIDE];
    for (size_t i = 0; i < sizeof input; i++)
        input[i] = (uint8_t)(1 + i % 251);
    const clqi_conv conv = {1,
                            1,
                            CHANNELS,
                            1,
                            {SIDE, SIDE, 1, 1, 1, 0, SIDE * pixel_step},
                            {SIDE, SIDE, 2, 1, 1, 1, pixel_step},
                            .channel_step = channel_step,
                            .input_dtype = CLQ_U8,
                            .weight_dtype = CLQ_U8,
                            .output_dtype = CLQ_I32};
    struct {
        clqi_conv_channel channel;
        uint8_t weights[2 * CHANNELS];
    } layer = {.weights = {1, 2, 3, 4, 5, 6}};
    clqi_data data[3] = {[CLQI_CONV_LAYER] = {.host = &layer}};
    assert_ok(clq_buffer_create(context, sizeof input, &data[CLQI_CONV_INPUT].buffer, &test_error));
    assert_ok(clq_buffer_create(context, sizeof(int32_t) * SIDE * SIDE, &data[CLQI_CONV_OUTPUT].buffer, &test_error));
    assert_ok(clq_buffer_write(data[CLQI_CONV_INPUT].buffer, 0, input, sizeof input, &test_error));
    clqi_prepared prepared;
    assert_ok(clqi_prepare(context, &clqi_conv_operation, &conv, data, &prepared, &test_error));
    assert_ok(clqi_run(&prepared, data, &test_error));
    /* The kernel has the packed weights, and the check has these. */
    layer.weights[5]++;
    assert_fails(clqi_run(&prepared, data, &test_error), CLQ_MISMATCH, "output[0]");
    clqi_release(&prepared);
    clq_buffer_destroy(data[CLQI_CONV_INPUT].buffer);
    clq_buffer_destroy(data[CLQI_CONV_OUTPUT].buffer);
}

static void samples_tell_right_from_wrong(void **state)
{
    (void)state;
    clq_context *context = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .simulate = "discrete"), &context, &test_error));
    check_sampling(context, SIDE * SIDE, 1);
    check_sampling(context, 1, CHANNELS);
    clq_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(samples_tell_right_from_wrong)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
