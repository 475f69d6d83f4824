#include "ops/convolution/contents.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"
#include "ops/convolution/geometry.h"
#include "ops/convolution/problem.h"

/* A caller's tensor, readable on the host. One that is absent has no `values`. */
typedef struct view {
    const clq_tensor *tensor;
    const char *values;
    void *download;
    uint64_t count;
    uint64_t strides[CLQ_MAX_RANK];
} view;

typedef struct views {
    view weights, input_zero_point, zero_points, bias, scales;
} views;

static clq_status open_view(const clq_tensor *tensor, const char *role, view *opened, clq_error *error)
{
    if (!tensor || tensor->dtype == CLQ_DTYPE_DEFAULT)
        return CLQ_OK;
    CLQI_TRY(clqi_tensor_check(tensor, role, error));
    if (clqi_span_of(tensor) == CLQI_TOO_LARGE)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the strides of %s overflow", role);
    *opened = (view){tensor, tensor->data ? tensor->data : "", NULL, clqi_tensor_count(tensor), {0}};
    clqi_strides_of(tensor, opened->strides);
    if (!tensor->buffer)
        return CLQ_OK;
    const uint64_t bytes = clqi_span_of(tensor) * clq_dtype_size(tensor->dtype);
    opened->values = opened->download = clqi_allocate(bytes);
    if (!opened->download)
        return CLQI_OUT_OF_MEMORY(error);
    const clq_status status = clq_buffer_read(tensor->buffer, 0, opened->download, bytes, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", role);
    return status;
}

/* A single value stands for every index. */
static const void *element_at(const view *source, uint64_t index)
{
    uint64_t offset = 0;
    for (uint32_t axis = source->tensor->rank; axis-- > 0; index /= source->tensor->shape[axis])
        offset += index % source->tensor->shape[axis] * source->strides[axis];
    return source->values + offset * clq_dtype_size(source->tensor->dtype);
}

static void copy_channel(const view *weights, uint64_t channel, char *target)
{
    const uint32_t last = weights->tensor->rank - 1;
    const uint64_t size = clq_dtype_size(weights->tensor->dtype), depth = weights->count / weights->tensor->shape[0];
    if (clqi_tensor_is_dense(weights->tensor)) {
        memcpy(target, element_at(weights, channel * depth), depth * size);
        return;
    }
    const uint64_t width = weights->tensor->shape[last], step = weights->strides[last] * size;
    for (uint64_t row = 0; row < depth; row += width) {
        const char *source = element_at(weights, channel * depth + row);
        for (uint64_t x = 0; x < width; x++)
            for (uint64_t byte = 0; byte < size; byte++)
                *target++ = source[x * step + byte];
    }
}

static bool is_8_bit(clq_dtype dtype)
{
    return dtype == CLQ_U8 || dtype == CLQ_I8;
}

static clq_status check_zero_point(int32_t value, clq_dtype dtype, const char *role, clq_error *error)
{
    const int32_t least = dtype == CLQ_I8 ? INT8_MIN : 0;
    if (value < least || value > least + UINT8_MAX)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s is %" PRId32 ", outside the range of %s", role, value,
                         clq_dtype_name(dtype));
    return CLQ_OK;
}

static clq_status read_zero_point(const view *source, uint64_t index, clq_dtype range, const char *role, int32_t *value,
                                  clq_error *error)
{
    *value = 0;
    if (!source->values)
        return CLQ_OK;
    const clq_dtype dtype = source->tensor->dtype;
    const void *element = element_at(source, index);
    if (!is_8_bit(dtype) && dtype != CLQ_I32)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s is %s; it must be u8, i8 or i32", role,
                         clq_dtype_name(dtype));
    *value = dtype == CLQ_I32  ? *(const int32_t *)element
             : dtype == CLQ_I8 ? *(const int8_t *)element
                               : *(const uint8_t *)element;
    return check_zero_point(*value, range, role, error);
}

static clq_status check_lengths(const views *all, const clqi_conv *conv, clq_error *error)
{
    const uint64_t outputs = (uint64_t)clqi_conv_outputs(conv);
    const clq_dtype bias_dtype = conv->weight_dtype == CLQ_F32 ? CLQ_F32 : CLQ_I32;
    if (all->input_zero_point.values && all->input_zero_point.count != 1)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the input zero point has %" PRIu64 " values; it must be one",
                         all->input_zero_point.count);
    const view *per_channel[] = {&all->zero_points, &all->scales};
    for (size_t i = 0; i < CLQI_COUNT(per_channel); i++)
        if (per_channel[i]->values && per_channel[i]->count != 1 && per_channel[i]->count != outputs)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                             "there are %" PRIu64 " weight %s; give one, or one for each of %" PRIu64
                             " output channels",
                             per_channel[i]->count, i ? "scales" : "zero points", outputs);
    if (all->bias.values && all->bias.count != outputs)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the bias has %" PRIu64 " values, and there are %" PRIu64 " output channels", all->bias.count,
                         outputs);
    if (all->bias.values && all->bias.tensor->dtype != bias_dtype)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the bias is %s; with these weights it must be %s",
                         clq_dtype_name(all->bias.tensor->dtype), clq_dtype_name(bias_dtype));
    return CLQ_OK;
}

static clq_status check_scale(float scale, const char *role, clq_error *error)
{
    if (!(scale > 0) || !isfinite(scale))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s must be finite and above 0 for this output dtype", role);
    return CLQ_OK;
}

static clq_status check_last_step(const clq_layer_options *options, const view *scales, clq_dtype output,
                                  clq_error *error)
{
    if (!is_8_bit(output) && output != CLQ_I32 && output != CLQ_F32)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output dtype must be i32, f32, u8 or i8");
    if (!is_8_bit(output) && (options->output_scale != 0 || options->output_zero_point != 0))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "an output scale or zero point needs the output dtype u8 or i8");
    if (output == CLQ_I32 && (scales->values || options->input_scale != 0))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "scales need the output dtype f32, u8 or i8");
    if (output == CLQ_I32)
        return CLQ_OK;
    if (!scales->values || scales->tensor->dtype != CLQ_F32)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s output needs f32 weight scales", clq_dtype_name(output));
    CLQI_TRY(check_scale(options->input_scale, "the input scale", error));
    if (output == CLQ_F32)
        return CLQ_OK;
    CLQI_TRY(check_scale(options->output_scale, "the output scale", error));
    return check_zero_point(options->output_zero_point, output, "the output zero point", error);
}

static clq_status read_integer_options(const clq_layer_options *options, const views *all, clqi_conv *conv,
                                       clq_error *error)
{
    const bool looks_signed = all->input_zero_point.values && all->input_zero_point.tensor->dtype == CLQ_I8;
    conv->input_dtype = options->input_dtype ? options->input_dtype : looks_signed ? CLQ_I8 : CLQ_U8;
    conv->output_dtype = options->output_dtype ? options->output_dtype : CLQ_I32;
    conv->output_zero_point = options->output_zero_point;
    conv->relu = options->relu;
    if (!is_8_bit(conv->input_dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "with integer weights the input dtype must be u8 or i8");
    CLQI_TRY(check_last_step(options, &all->scales, conv->output_dtype, error));
    return read_zero_point(&all->input_zero_point, 0, conv->input_dtype, "the input zero point",
                           &conv->input_zero_point, error);
}

static clq_status read_float_options(const clq_layer_options *options, const views *all, clqi_conv *conv,
                                     clq_error *error)
{
    conv->input_dtype = options->input_dtype ? options->input_dtype : CLQ_F32;
    conv->output_dtype = options->output_dtype ? options->output_dtype : CLQ_F32;
    if (conv->input_dtype != CLQ_F32 || conv->output_dtype != CLQ_F32 || all->input_zero_point.values ||
        all->zero_points.values || all->scales.values || options->input_scale != 0 || options->output_scale != 0 ||
        options->output_zero_point || options->relu)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "with f32 weights the input and output are f32, and the only option is the bias");
    return CLQ_OK;
}

static clq_status fill_integer(const clq_layer_options *options, const views *all, const clqi_conv *conv,
                               clqi_conv_channel *channels, clq_error *error)
{
    const uint64_t outputs = (uint64_t)clqi_conv_outputs(conv);
    for (uint64_t i = 0; i < outputs; i++) {
        clqi_conv_channel *channel = &channels[i];
        CLQI_TRY(read_zero_point(&all->zero_points, i, conv->weight_dtype, "a weight zero point", &channel->zero_point,
                                 error));
        channel->bias = all->bias.values ? *(const int32_t *)element_at(&all->bias, i) : 0;
        channel->multiplier = 0;
        if (all->scales.values)
            channel->multiplier =
                clqi_conv_multiplier(options->input_scale, *(const float *)element_at(&all->scales, i),
                                     conv->output_dtype == CLQ_F32 ? 1 : options->output_scale);
        if (!isfinite(channel->multiplier))
            return CLQI_FAIL(error, CLQ_NOT_FINITE,
                             "the scales of output channel %" PRIu64 " give a multiplier that is not finite", i);
        copy_channel(&all->weights, i, (char *)(channels + outputs) + i * (uint64_t)clqi_conv_depth(conv));
    }
    return CLQ_OK;
}

static void fill_float(const views *all, const clqi_conv *conv, float *row)
{
    const int64_t depth = clqi_conv_depth(conv);
    for (uint64_t i = 0; i < (uint64_t)clqi_conv_outputs(conv); i++, row += depth + 1) {
        copy_channel(&all->weights, i, (char *)row);
        row[depth] = all->bias.values ? *(const float *)element_at(&all->bias, i) : 0;
    }
}

static clq_status read_all(const clq_tensor *weights, const clq_layer_options *options, views *all, clqi_conv *conv,
                           void **contents, clq_error *error)
{
    const bool is_float = weights->dtype == CLQ_F32;
    CLQI_TRY(open_view(weights, "the weights", &all->weights, error));
    if (!all->weights.values || (!is_float && !is_8_bit(weights->dtype)))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the weights must be u8, i8 or f32");
    conv->weight_dtype = weights->dtype;
    CLQI_TRY(open_view(options->input_zero_point, "the input zero point", &all->input_zero_point, error));
    CLQI_TRY(open_view(options->weight_zero_points, "the weight zero points", &all->zero_points, error));
    CLQI_TRY(open_view(options->bias, "the bias", &all->bias, error));
    CLQI_TRY(open_view(options->weight_scales, "the weight scales", &all->scales, error));
    CLQI_TRY(check_lengths(all, conv, error));
    CLQI_TRY(is_float ? read_float_options(options, all, conv, error)
                      : read_integer_options(options, all, conv, error));
    *contents = clqi_allocate(clqi_conv_layer_bytes(conv));
    if (!*contents)
        return CLQI_OUT_OF_MEMORY(error);
    if (!is_float)
        return fill_integer(options, all, conv, *contents, error);
    fill_float(all, conv, *contents);
    return CLQ_OK;
}

clq_status clqi_layer_read_contents(const clq_tensor *weights, const clq_layer_options *given, clqi_conv *conv,
                                    void **contents, clq_error *error)
{
    clq_layer_options options;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    views all = {0};
    const clq_status status = read_all(weights, &options, &all, conv, contents, error);
    free(all.weights.download);
    free(all.input_zero_point.download);
    free(all.zero_points.download);
    free(all.bias.download);
    free(all.scales.download);
    return status;
}
