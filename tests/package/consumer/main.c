/* Valid as C and as C++. Prints the MXFP4 scale and first byte of a block that starts with 1.5 and 6. */
#include <clquant/clquant.h>
#include <stdio.h>

int main(void)
{
    static float values[32] = {1.5F, 6};
    static clq_tensor input;
    static clq_quantize_options options;
    static clq_quantized output;
    input.dtype = CLQ_F32;
    input.rank = 1;
    input.shape[0] = 32;
    input.data = values;
    options.size = sizeof options;
    options.scheme = "mxfp4";

    clq_error error;
    clq_context *context = NULL;
    const bool failed = clq_context_create(NULL, &context, &error) ||
                        clq_quantized_describe(&input, &options, &output, &error) ||
                        clq_quantized_allocate(&output, &error) || clq_quantize(context, &input, NULL, &output, &error);
    if (failed)
        printf("%s\n", error.message);
    else
        printf("%d %#x\n", *(uint8_t *)output.scales.data, (unsigned)*(uint8_t *)output.codes.data);
    clq_quantized_free(&output);
    clq_context_destroy(context);
    return failed;
}
