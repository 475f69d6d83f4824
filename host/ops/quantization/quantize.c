/* The public calls: their checks, the pass before a scale that spans the tensor, and the layout. */
#include <string.h>

#include "base/float_mode.h"
#include "base/tensor.h"
#include "ops/gguf/quantize.h"
#include "ops/quantization/arrange.h"
#include "ops/quantization/bands.h"
#include "ops/quantization/cases.h"
#include "ops/quantization/describe.h"
#include "ops/quantization/extremes.h"
#include "ops/quantization/inspection.h"
#include "ops/rounding/weighted.h"
#include "reference/floats.h"

/* One call. Kernels work in the rows layout, so a part in another has a stand-in on the device. */
typedef struct call {
    clq_context *context;
    const clq_tensor *values;
    const clq_quantized *parts;
    clqi_description description;
    clqi_data data[CLQI_NOT_FINITE + 1];
    clq_buffer *plain_codes, *plain_scales;
} call;

static clq_status stand_in(call *work, const clqi_arrangement *arrangement, uint32_t operand, clq_buffer **plain,
                           clq_error *error)
{
    if (arrangement->rows == 0)
        return CLQ_OK;
    CLQI_TRY(clq_buffer_create(work->context, arrangement->rows * arrangement->columns, plain, error));
    work->data[operand] = (clqi_data){.buffer = *plain};
    return CLQ_OK;
}

static clq_status begin(call *work, const clq_quantize_options *options, const char *role, clq_error *error)
{
    if (!work->context || !work->parts)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the %s is NULL", work->parts ? "context" : "quantized tensor");
    clqi_description *description = &work->description;
    CLQI_TRY(clqi_tensor_check_floats(work->values, role, error));
    CLQI_TRY(clqi_describe(work->values, options ? options : &work->parts->options, description, error));
    CLQI_TRY(clqi_check_parts(work->parts, &description->parts, error));
    work->data[CLQI_VALUES] = clqi_data_of(work->values);
    work->data[CLQI_CODES] = clqi_data_of(&work->parts->codes);
    work->data[CLQI_SCALES] = clqi_data_of(&work->parts->scales);
    if (description->parts.zero_points.dtype)
        work->data[CLQI_ZERO_POINTS] = clqi_data_of(&work->parts->zero_points);
    CLQI_TRY(stand_in(work, &description->code_arrangement, CLQI_CODES, &work->plain_codes, error));
    return stand_in(work, &description->scale_arrangement, CLQI_SCALES, &work->plain_scales, error);
}

static clq_status arrange_part(const call *work, clqi_arrangement arrangement, clq_buffer *plain,
                               const clq_tensor *part, bool is_undone, clq_error *error)
{
    clqi_data data[2];
    data[is_undone] = (clqi_data){.buffer = plain};
    data[!is_undone] = clqi_data_of(part);
    arrangement.is_undone = is_undone;
    return plain ? clqi_dispatch(work->context, &clqi_arrange_operation, &arrangement, data, error) : CLQ_OK;
}

static clq_status arrange(const call *work, bool is_undone, clq_error *error)
{
    const clqi_description *description = &work->description;
    CLQI_TRY(
        arrange_part(work, description->code_arrangement, work->plain_codes, &work->parts->codes, is_undone, error));
    return arrange_part(work, description->scale_arrangement, work->plain_scales, &work->parts->scales, is_undone,
                        error);
}

static clq_status finite_range(clq_context *context, const clq_tensor *values, clqi_range *range, clq_error *error)
{
    CLQI_TRY(clqi_tensor_range(context, values, range, error));
    return clqi_largest_magnitude(*range) < CLQI_F32_INFINITY ? CLQ_OK : clqi_refuse_not_finite(values, error);
}

static clq_status settle_global_scale(call *work, clq_error *error)
{
    clqi_quantization *problem = &work->description.problem;
    if (problem->global_scale == 0) {
        clqi_range range;
        CLQI_TRY(finite_range(work->context, work->values, &range, error));
        problem->global_scale = clqi_nvfp4_global_scale(clqi_f32_from_bits(clqi_largest_magnitude(range)));
    }
    return clqi_tensor_write(&work->parts->global_scale, &problem->global_scale, error);
}

/* One group would keep one work-item busy, so its scale comes from a parallel pass and is then given. */
static clq_status settle_only_scale(call *work, clq_error *error)
{
    clqi_quantization *problem = &work->description.problem;
    clqi_range range;
    CLQI_TRY(finite_range(work->context, work->values, &range, error));
    const clqi_scale scale = clqi_plain_scale(problem, range);
    uint32_t stored = 0;
    clqi_store_float(&stored, problem->scale_dtype, 0, scale.step);
    problem->has_given_scales = true;
    CLQI_TRY(clqi_tensor_write(&work->parts->scales, &stored, error));
    return clqi_has_zero_points(problem->element)
               ? clqi_tensor_write(&work->parts->zero_points, &scale.zero_point, error)
               : CLQ_OK;
}

static clq_status quantize(call *work, const clq_quantize_options *options, clq_error *error)
{
    const clqi_quantization *problem = &work->description.problem;
    const clq_quantize_options *resolved = &work->description.parts.options;
    const clq_quantize_options *wanted = options || !work->parts ? options : &work->parts->options;
    if (clqi_names_gguf_type(wanted))
        return clqi_gguf_quantize(work->context, work->values, wanted, work->parts, error);
    CLQI_TRY(begin(work, options, "the input", error));
    if (resolved->importances)
        return clqi_quantize_weighted(work->context, work->values, resolved, work->parts, error);
    if (clqi_scale_format(problem) == CLQ_SCALE_E4M3)
        CLQI_TRY(settle_global_scale(work, error));
    if (clqi_tensor_count(work->values) == 0)
        return CLQ_OK;
    if (problem->has_given_scales)
        CLQI_TRY(clqi_check_given_scales(work->parts, problem->element, error));
    else if (resolved->grouping == CLQ_GROUPING_TENSOR && !clqi_is_search(problem->rule))
        CLQI_TRY(settle_only_scale(work, error));

    _Alignas(16) uint32_t not_finite = 0;
    work->data[CLQI_NOT_FINITE].host = &not_finite;
    const clq_status status =
        clqi_dispatch_in_bands(work->context, &clqi_quantize_operation, problem, work->data, error);
    work->data[CLQI_NOT_FINITE].host = NULL;
    CLQI_TRY(status);
    if (not_finite && !resolved->allow_not_finite)
        return clqi_refuse_not_finite(work->values, error);
    return arrange(work, false, error);
}

static clq_status dequantize(call *work, const clq_quantize_options *options, clq_error *error)
{
    clqi_quantization *problem = &work->description.problem;
    const clq_tensor *output = work->values;
    if (work->parts && output &&
        (output->rank != work->parts->rank || output->rank > CLQ_MAX_RANK ||
         memcmp(output->shape, work->parts->shape, output->rank * sizeof *output->shape) != 0))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the output must have the shape of the tensor that was quantized");
    if (work->parts && clqi_names_gguf_type(&work->parts->options))
        return clqi_gguf_dequantize(work->context, work->parts, output, error);
    CLQI_TRY(begin(work, options, "the output", error));
    if (clqi_tensor_count(output) == 0)
        return CLQ_OK;
    if (clqi_scale_format(problem) == CLQ_SCALE_E4M3)
        CLQI_TRY(clqi_tensor_read(&work->parts->global_scale, 0, &problem->global_scale, sizeof(float), error));
    clqi_turn_into_dequantization(problem);
    CLQI_TRY(arrange(work, true, error));
    return clqi_dispatch_in_bands(work->context, &clqi_dequantize_operation, problem, work->data, error);
}

static clq_status run(clq_status (*body)(call *, const clq_quantize_options *, clq_error *), call work,
                      const clq_quantize_options *options, clq_error *error)
{
    const fenv_t mode = clqi_float_mode_reset();
    const clq_status status = body(&work, options, error);
    clqi_float_mode_restore(&mode);
    clq_buffer_destroy(work.plain_codes);
    clq_buffer_destroy(work.plain_scales);
    return status;
}

clq_status clq_quantize(clq_context *context, const clq_tensor *input, const clq_quantize_options *options,
                        const clq_quantized *output, clq_error *error)
{
    return run(quantize, (call){.context = context, .values = input, .parts = output}, options, error);
}

clq_status clq_dequantize(clq_context *context, const clq_quantized *input, const clq_tensor *output, clq_error *error)
{
    return run(dequantize, (call){.context = context, .values = output, .parts = input}, NULL, error);
}

clq_status clq_tensor_extremes(clq_context *context, const clq_tensor *input, float *least, float *greatest,
                               clq_error *error)
{
    if (!context || !least || !greatest)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "clq_tensor_extremes() needs a context and places for its answer");
    clqi_range range;
    CLQI_TRY(clqi_tensor_check_floats(input, "the input", error));
    CLQI_TRY(finite_range(context, input, &range, error));
    *least = clqi_f32_from_bits(range.negative ? range.negative | CLQI_F32_SIGN : 0);
    *greatest = clqi_f32_from_bits(range.positive);
    return CLQ_OK;
}

float clq_nvfp4_global_scale(float largest_magnitude)
{
    const fenv_t mode = clqi_float_mode_reset();
    const float scale = clqi_nvfp4_global_scale(largest_magnitude);
    clqi_float_mode_restore(&mode);
    return scale;
}
