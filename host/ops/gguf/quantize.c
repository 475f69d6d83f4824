#include "ops/gguf/quantize.h"

#include <stdlib.h>

#include "base/size.h"
#include "base/tensor.h"
#include "ops/quantization/bands.h"
#include "ops/quantization/describe.h"
#include "ops/quantization/importances.h"
#include "ops/quantization/inspection.h"

/* Host memory that is larger than the device's largest buffer goes in bands of rows. */
static clq_status dispatch_in_bands(clq_context *context, const clqi_operation *operation,
                                    const clqi_gguf_problem *problem, clqi_data *data, clq_error *error)
{
    const bool can_cut = !data[CLQI_GGUF_VALUES].buffer && !data[CLQI_GGUF_BLOCKS].buffer;
    const uint64_t fitting = clqi_largest_transfer(context) / (problem->columns * clq_dtype_size(problem->dtype));
    const uint64_t step = can_cut ? clqi_max(fitting, 1) : problem->rows;
    clqi_gguf_problem band = *problem;
    for (uint64_t first = 0; first < problem->rows; first += band.rows) {
        band.rows = clqi_min(step, problem->rows - first);
        CLQI_TRY(clqi_dispatch(context, operation, &band, data, error));
        clqi_operand done[CLQI_GGUF_BLOCKS + 1];
        clqi_gguf_operands(&band, done);
        for (size_t i = 0; can_cut && i < CLQI_COUNT(done); i++)
            data[i].host = (char *)data[i].host + done[i].bytes;
    }
    return CLQ_OK;
}

static clq_status check_call(const clq_context *context, const clq_tensor *values, const char *role,
                             const clq_quantize_options *options, const clq_quantized *parts,
                             clqi_gguf_problem *problem, clq_quantized *described, clq_error *error)
{
    if (!context || !parts)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the %s is NULL", parts ? "context" : "quantized tensor");
    CLQI_TRY(clqi_tensor_check_floats(values, role, error));
    CLQI_TRY(clqi_gguf_describe(values, options, problem, described, error));
    return clqi_check_parts(parts, described, error);
}

static clq_status search(clq_context *context, const clqi_gguf_problem *problem, const clq_tensor *values,
                         const float *weights, const clq_tensor *blocks, clq_error *error)
{
    _Alignas(16) uint32_t out_of_range = 0;
    clqi_data data[] = {clqi_data_of(values), clqi_data_of(blocks), {.host = (void *)weights}, {.host = &out_of_range}};
    CLQI_TRY(dispatch_in_bands(context, &clqi_gguf_quantize_operation, problem, data, error));
    if (!out_of_range)
        return CLQ_OK;
    return clqi_refuse_beyond(values, clqi_gguf_largest_value(problem->type), problem->type->info.scheme, error);
}

clq_status clqi_gguf_quantize(clq_context *context, const clq_tensor *input, const clq_quantize_options *options,
                              const clq_quantized *output, clq_error *error)
{
    clqi_gguf_problem problem;
    clq_quantized described;
    CLQI_TRY(check_call(context, input, "the input", options, output, &problem, &described, error));
    float *weights;
    CLQI_TRY(clqi_importances_prepare(&described.options, problem.columns, &weights, error));
    const clq_status status = problem.rows ? search(context, &problem, input, weights, &output->codes, error) : CLQ_OK;
    free(weights);
    return status;
}

clq_status clqi_gguf_dequantize(clq_context *context, const clq_quantized *input, const clq_tensor *output,
                                clq_error *error)
{
    clqi_gguf_problem problem;
    clq_quantized described;
    CLQI_TRY(check_call(context, output, "the output", &input->options, input, &problem, &described, error));
    clqi_data data[] = {clqi_data_of(output), clqi_data_of(&input->codes)};
    return problem.rows ? dispatch_in_bands(context, &clqi_gguf_dequantize_operation, &problem, data, error) : CLQ_OK;
}
