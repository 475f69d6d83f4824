/* What int8 costs one layer: calibrate its input, quantize the input and the weights, convolve, and compare with float.
 *
 *     cc examples/int8_convolution.c $(pkg-config --cflags --libs clquant) -lm && ./a.out
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <clquant/clquant.h>

enum {
    SIDE = 28,
    INPUTS = 32,
    OUTPUTS = 64,
    RESULTS = SIDE * SIDE * OUTPUTS
};

static float image[SIDE * SIDE * INPUTS], kernels[OUTPUTS * INPUTS * 3 * 3], exact[RESULTS], approximate[RESULTS];
static clq_error error;

static void check(clq_status status)
{
    if (status != CLQ_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

/* Stands in for real data: bell-shaped, and no less than `least`. */
static void invent(float *values, size_t count, float least)
{
    static uint32_t state = 1;
    for (size_t i = 0; i < count; i++) {
        float sum = -2;
        for (int turn = 0; turn < 4; turn++)
            sum += (float)(state = state * 1664525 + 1013904223) * 0x1p-32F;
        values[i] = fmaxf(sum, least);
    }
}

static clq_range calibrate(clq_context *context, const clq_tensor *input)
{
    clq_calibrator *calibrator;
    clq_calibration *table;
    check(clq_calibrator_create(context, NULL, &calibrator, &error));
    for (int batch = 0; batch < 8; batch++) {
        invent(image, sizeof image / sizeof(float), 0);
        check(clq_calibrator_observe(calibrator, "input", input, &error));
    }
    check(clq_calibrator_compute(calibrator, CLQ_CALIBRATE_OPTIONS(.method = CLQ_METHOD_MSE, .asymmetric = true),
                                 &table, &error));
    const clq_range *found = clq_calibration_find(table, "input");
    const clq_range range = {.scale = found->scale, .zero_point = found->zero_point};
    clq_calibration_destroy(table);
    clq_calibrator_destroy(calibrator);
    return range;
}

/* With no `range`, the scales come from the tensor itself. */
static clq_quantized quantize(clq_context *context, const clq_tensor *tensor, const clq_quantize_options *options,
                              const clq_range *range)
{
    clq_quantized result;
    check(clq_quantized_describe(tensor, options, &result, &error));
    check(clq_quantized_allocate(&result, &error));
    if (range) {
        *(float *)result.scales.data = range->scale;
        *(int32_t *)result.zero_points.data = range->zero_point;
    }
    check(clq_quantize(context, tensor, NULL, &result, &error));
    return result;
}

static void convolve(clq_context *context, const clq_tensor *input, const clq_tensor *weights,
                     const clq_layer_options *options, float *results)
{
    clq_layer *layer;
    clq_tensor output;
    check(clq_conv_create(context, weights, CLQ_CONV_OPTIONS(.pads = CLQ_SIZES(1, 1, 1, 1), .channels_last = true),
                          options, &layer, &error));
    check(clq_layer_describe(layer, input, &output, &error));
    output.data = results;
    check(clq_layer_run(layer, input, &output, &error));
    clq_layer_destroy(layer);
}

int main(void)
{
    const clq_tensor input = {.dtype = CLQ_F32, .rank = 4, .shape = {1, SIDE, SIDE, INPUTS}, .data = image};
    const clq_tensor weights = {.dtype = CLQ_F32, .rank = 4, .shape = {OUTPUTS, INPUTS, 3, 3}, .data = kernels};
    clq_context *context;
    check(clq_context_create(NULL, &context, &error));

    const clq_range range = calibrate(context, &input);
    invent(image, sizeof image / sizeof(float), 0);
    invent(kernels, sizeof kernels / sizeof(float), -INFINITY);
    clq_quantized x = quantize(
        context, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "uint8", .grouping = CLQ_GROUPING_TENSOR, .given_scales = true),
        &range);
    clq_quantized w =
        quantize(context, &weights, CLQ_QUANTIZE_OPTIONS(.scheme = "int8", .grouping = CLQ_GROUPING_AXIS), NULL);

    convolve(context, &input, &weights, NULL, exact);
    convolve(context, &x.codes, &w.codes,
             CLQ_LAYER_OPTIONS(.input_zero_point = &x.zero_points, .input_scale = range.scale,
                               .weight_scales = &w.scales, .output_dtype = CLQ_F32),
             approximate);

    double signal = 0, noise = 0;
    for (size_t i = 0; i < RESULTS; i++) {
        signal += pow(exact[i], 2);
        noise += pow(approximate[i] - exact[i], 2);
    }
    const double decibels = 10 * log10(signal / noise);
    printf("int8 (%s) is within %.1f dB of float\n", clq_context_last_variant(context, "conv"), decibels);
    clq_quantized_free(&x);
    clq_quantized_free(&w);
    clq_context_destroy(context);
    return decibels > 40 ? EXIT_SUCCESS : EXIT_FAILURE;
}
