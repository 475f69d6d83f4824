/* For ./dev kernels: round_stored DEVICE STAGE OUTPUT SCHEME...
 * Rounds the weights of a stage that store_stages.py stored, with its activations, and writes every part of each
 * result. */
#include <stdio.h>
#include <stdlib.h>

#include "clquant/clquant.h"

static void print_warning(void *user, const char *message)
{
    (void)user;
    fprintf(stderr, "%s\n", message);
}

static bool read_matrix(FILE *file, uint64_t rows, uint64_t columns, clq_tensor *matrix)
{
    *matrix = (clq_tensor){.dtype = CLQ_F32, .rank = 2, .shape = {rows, columns}};
    matrix->data = calloc(rows * columns, sizeof(float));
    return matrix->data && fread(matrix->data, sizeof(float), rows * columns, file) == rows * columns;
}

static bool write_part(const clq_tensor *part, FILE *output)
{
    return !part->data || fwrite(part->data, 1, clq_tensor_bytes(part), output) == clq_tensor_bytes(part);
}

static clq_status round_to(const char *scheme, clq_context *context, const clq_moments *moments,
                           const clq_tensor *weights, FILE *output, clq_error *error)
{
    const clq_quantize_options *format = CLQ_QUANTIZE_OPTIONS(.scheme = scheme);
    clq_rounding *rounding = NULL;
    clq_quantized result = {0};
    const bool is_done = !clq_rounding_create(moments, CLQ_ROUNDING_OPTIONS(.format = format), &rounding, error) &&
                         !clq_quantized_describe(weights, format, &result, error) &&
                         !clq_quantized_allocate(&result, error) &&
                         !clq_quantize_rounded(context, rounding, 0, 0, weights, format, &result, error) &&
                         write_part(&result.codes, output) && write_part(&result.scales, output) &&
                         write_part(&result.zero_points, output);
    clq_quantized_free(&result);
    clq_rounding_destroy(rounding);
    return is_done ? CLQ_OK : CLQ_IO_ERROR;
}

int main(int count, char **arguments)
{
    clq_error error = {CLQ_IO_ERROR, "usage: round_stored DEVICE STAGE OUTPUT SCHEME..., with files that it can use"};
    FILE *stage = count > 4 ? fopen(arguments[2], "rb") : NULL;
    FILE *output = stage ? fopen(arguments[3], "wb") : NULL;
    uint64_t sizes[3];
    clq_tensor inputs = {0}, weights = {0};
    clq_context *context = NULL;
    clq_moments *moments = NULL;
    bool is_done = output && fread(sizes, sizeof sizes, 1, stage) == 1 &&
                   read_matrix(stage, sizes[0], sizes[2], &inputs) &&
                   read_matrix(stage, sizes[1], sizes[2], &weights) &&
                   !clq_context_create(CLQ_CONTEXT_OPTIONS(.device = arguments[1], .on_warning = print_warning),
                                       &context, &error) &&
                   !clq_moments_create(context, CLQ_MOMENTS_OPTIONS(.inputs = sizes[2]), &moments, &error) &&
                   !clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &inputs), &error);
    for (int i = 4; is_done && i < count; i++)
        is_done = round_to(arguments[i], context, moments, &weights, output, &error) == CLQ_OK;
    clq_moments_destroy(moments);
    clq_context_destroy(context);
    free(inputs.data);
    free(weights.data);
    if (stage)
        fclose(stage);
    if (output && fclose(output) == 0 && is_done)
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
