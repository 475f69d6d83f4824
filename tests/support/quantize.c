#include "support/quantize.h"

#include <string.h>

clq_tensor matrix_of(clq_dtype dtype, uint64_t rows, uint64_t columns, const void *data)
{
    return (clq_tensor){.dtype = dtype, .rank = 2, .shape = {rows, columns}, .data = (void *)data};
}

clq_status try_quantize(clq_context *context, const clq_tensor *input, const clq_quantize_options *options,
                        clq_quantized *result)
{
    *result = (clq_quantized){0};
    const clq_status status = clq_quantized_describe(input, options, result, &test_error);
    if (status != CLQ_OK)
        return status;
    assert_ok(clq_quantized_allocate(result, &test_error));
    memset(result->codes.data, 0xEE, clq_tensor_bytes(&result->codes));
    if (result->scales.dtype)
        memset(result->scales.data, 0xEE, clq_tensor_bytes(&result->scales));
    return clq_quantize(context, input, options, result, &test_error);
}

clq_quantized quantized(clq_context *context, const clq_tensor *input, const clq_quantize_options *options)
{
    clq_quantized result;
    assert_ok(try_quantize(context, input, options, &result));
    return result;
}

float *dequantized(clq_context *context, const clq_quantized *input)
{
    clq_tensor output = {.dtype = CLQ_F32, .rank = input->rank};
    memcpy(output.shape, input->shape, sizeof output.shape);
    output.data = malloc(clq_tensor_bytes(&output) + 1);
    assert_non_null(output.data);
    assert_ok(clq_dequantize(context, input, &output, &test_error));
    return output.data;
}

static void assert_same_part(const clq_tensor *actual, const clq_tensor *expected, const char *name)
{
    const uint8_t *ours = actual->data;
    const uint8_t *theirs = expected->data;
    const uint64_t bytes = clq_tensor_bytes(expected);
    assert_int_equal(clq_tensor_bytes(actual), bytes);
    for (uint64_t i = 0; i < bytes; i++)
        if (ours[i] != theirs[i])
            fail_msg("byte %zu of the %s is 0x%02x, not 0x%02x", (size_t)i, name, ours[i], theirs[i]);
}

void assert_same_quantized(const clq_quantized *actual, const clq_quantized *expected)
{
    assert_same_part(&actual->global_scale, &expected->global_scale, "global scale");
    assert_same_part(&actual->scales, &expected->scales, "scales");
    assert_same_part(&actual->zero_points, &expected->zero_points, "zero points");
    assert_same_part(&actual->codes, &expected->codes, "codes");
}
