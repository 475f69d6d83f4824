/* A user's program. The test compiles it against a release's headers, and runs it with today's library. */
#include <clquant/clquant.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static clq_error error;

static void check(clq_status status)
{
    if (status != CLQ_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static void print_bytes(const char *label, const clq_tensor *tensor)
{
    printf("%s:", label);
    for (uint64_t i = 0; i < clq_tensor_bytes(tensor); i++)
        printf(" %02x", ((const unsigned char *)tensor->data)[i]);
    printf("\n");
}

static void quantize_a_tensor(clq_context *context, const clq_tensor *input)
{
    clq_quantized quantized;
    check(clq_quantized_describe(input, CLQ_QUANTIZE_OPTIONS(.scheme = "int4", .group_size = 16, .asymmetric = true),
                                 &quantized, &error));
    check(clq_quantized_allocate(&quantized, &error));
    check(clq_quantize(context, input, NULL, &quantized, &error));
    print_bytes("codes", &quantized.codes);
    print_bytes("scales", &quantized.scales);
    print_bytes("zero points", &quantized.zero_points);
    uint16_t halves[32];
    const clq_tensor output = {.dtype = CLQ_BF16, .rank = 2, .shape = {1, 32}, .data = halves};
    check(clq_dequantize(context, &quantized, &output, &error));
    print_bytes("restored", &output);
    clq_quantized_free(&quantized);
}

static void calibrate(clq_context *context, const clq_tensor *input)
{
    clq_calibrator *calibrator = NULL;
    clq_calibration *table = NULL;
    check(clq_calibrator_create(context, CLQ_CALIBRATOR_OPTIONS(.bins = 256), &calibrator, &error));
    check(clq_calibrator_observe(calibrator, "input", input, &error));
    check(clq_calibrator_compute(calibrator, CLQ_CALIBRATE_OPTIONS(.method = CLQ_METHOD_MSE, .asymmetric = true),
                                 &table, &error));
    const clq_range *range = clq_calibration_find(table, "input");
    printf("range: %a %d, of %" PRIu64 " values\n", range->scale, range->zero_point,
           clq_calibrator_at(calibrator, 0)->count);
    clq_calibration_destroy(table);
    clq_calibrator_destroy(calibrator);
}

static void multiply(clq_context *context)
{
    int8_t weights[] = {1, -2, 3, 4, 5, -6};
    uint8_t values[] = {7, 8, 9};
    int32_t sums[2];
    const clq_tensor matrix = {.dtype = CLQ_I8, .rank = 2, .shape = {2, 3}, .data = weights};
    const clq_tensor input = {.dtype = CLQ_U8, .rank = 2, .shape = {1, 3}, .data = values};
    const clq_tensor output = {.dtype = CLQ_I32, .rank = 2, .shape = {1, 2}, .data = sums};
    clq_layer *layer = NULL;
    check(clq_gemm_create(context, &matrix, CLQ_LAYER_OPTIONS(.relu = true), &layer, &error));
    check(clq_layer_run(layer, &input, &output, &error));
    printf("sums: %d %d\n", sums[0], sums[1]);
    clq_layer_destroy(layer);
}

static void convert_a_checkpoint(clq_context *context)
{
    const char *const ignore[] = {"o_proj", NULL};
    clq_checkpoint_report *report = NULL;
    check(clq_quantize_checkpoint(context, "narrow", "client-int4",
                                  CLQ_CHECKPOINT_OPTIONS(.scheme = "int4", .ignore = ignore, .asymmetric = true),
                                  &report, &error));
    const clq_checkpoint_summary *summary = clq_checkpoint_report_summary(report, 0);
    printf("%s: %zu of %zu tensors, %" PRIu64 " bytes; groups of %" PRIu64 "\n", summary->scheme,
           summary->converted_count, summary->tensor_count, summary->converted_input_bytes,
           clq_checkpoint_report_tensor(report, 0, 0)->format->group_size);
    clq_checkpoint_report_destroy(report);
    check(clq_dequantize_checkpoint(context, "client-int4", "client-plain",
                                    CLQ_DEQUANTIZE_CHECKPOINT_OPTIONS(.dtype = CLQ_F32), NULL, &error));

    clq_compare_report *comparison = NULL;
    check(clq_compare(context, "narrow", "client-plain", CLQ_COMPARE_OPTIONS(.tensors = NULL), &comparison, &error));
    const clq_compare_summary *total = clq_compare_report_summary(comparison);
    printf("%zu equal, %zu differ, %.2f dB; worst is %s\n", total->equal_count, total->differing_count, total->snr_db,
           clq_compare_report_tensor(comparison, 0)->name);
    clq_compare_report_destroy(comparison);
}

static void cast_a_file(clq_context *context)
{
    clq_cast_report *report = NULL;
    const clq_cast_options *options = CLQ_CAST_OPTIONS(.format = CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp4"));
    check(clq_cast(context, "tensors.safetensors", "client.safetensors", options, &report, &error));
    const clq_cast_summary *summary = clq_cast_report_summary(report);
    printf("cast: %zu of %zu tensors, %.2f dB\n", summary->converted_count, summary->tensor_count, summary->snr_db);
    clq_cast_report_destroy(report);
    printf("again: status %d\n", clq_cast(context, "tensors.safetensors", "client.safetensors", options, NULL, &error));
}

int main(void)
{
    float values[32];
    for (int i = 0; i < 32; i++)
        values[i] = (float)(i * i % 23 - 7) / 4;
    const clq_tensor input = {.dtype = CLQ_F32, .rank = 2, .shape = {1, 32}, .data = values};
    clq_context *context = NULL;
    check(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference", .verify = CLQ_VERIFY_ALL), &context, &error));
    quantize_a_tensor(context, &input);
    calibrate(context, &input);
    multiply(context);
    convert_a_checkpoint(context);
    cast_a_file(context);
    clq_context_destroy(context);
    return 0;
}
