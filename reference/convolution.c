#include "reference/convolution.h"

#include <float.h>
#include <math.h>
#include <string.h>

clqi_conv_position clqi_conv_locate(const clqi_conv *conv, int64_t output_index)
{
    const int64_t channels = clqi_conv_outputs(conv);
    const int64_t plane = conv->y.output * conv->x.output;
    const int64_t within = output_index % (channels * plane);
    const int64_t pixel = conv->planar_output ? within % plane : within / channels;
    return (clqi_conv_position){
        .image = output_index / (channels * plane),
        .channel = conv->planar_output ? within / plane : within % channels,
        .y = pixel / conv->x.output,
        .x = pixel % conv->x.output,
    };
}

int64_t clqi_conv_input_index(const clqi_conv *conv, const clqi_conv_position *at, int64_t channel, int64_t ky,
                              int64_t kx)
{
    const int64_t y = at->y * conv->y.stride + ky * conv->y.dilation - conv->y.pad;
    const int64_t x = at->x * conv->x.stride + kx * conv->x.dilation - conv->x.pad;
    if (y < 0 || y >= conv->y.input || x < 0 || x >= conv->x.input)
        return -1;
    const int64_t group = at->channel / conv->group_outputs;
    return at->image * conv->image_step + (group * conv->group_inputs + channel) * conv->channel_step +
           y * conv->y.step + x * conv->x.step;
}

float clqi_conv_multiplier(float input_scale, float weight_scale, float output_scale)
{
    const float product = input_scale * weight_scale;
    return product / output_scale;
}

static int32_t value_at(const void *bytes, clq_dtype dtype, int64_t index)
{
    return dtype == CLQ_I8 ? ((const int8_t *)bytes)[index] : ((const uint8_t *)bytes)[index];
}

/* Unsigned, so that it wraps. */
static uint32_t sum_of_products(const clqi_conv *conv, const void *input, const void *weights,
                                const clqi_conv_position *at, int32_t weight_zero_point)
{
    const int64_t taps = conv->y.kernel * conv->x.kernel;
    const int64_t first_weight = at->channel * clqi_conv_depth(conv);
    uint32_t sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t first = clqi_conv_input_index(conv, at, 0, tap / conv->x.kernel, tap % conv->x.kernel);
        for (int64_t c = 0; first >= 0 && c < conv->group_inputs; c++) {
            const int32_t x = value_at(input, conv->input_dtype, first + c * conv->channel_step);
            const int32_t w = value_at(weights, conv->weight_dtype, first_weight + c * taps + tap);
            sum += (uint32_t)((x - conv->input_zero_point) * (w - weight_zero_point));
        }
    }
    return sum;
}

static uint8_t requantize(const clqi_conv *conv, float value)
{
    const double least = conv->output_dtype == CLQ_I8 ? INT8_MIN : 0;
    const double shifted = (double)rintf(value) + conv->output_zero_point;
    return (uint8_t)(int32_t)fmin(fmax(shifted, least), least + UINT8_MAX);
}

void clqi_conv_integer(const clqi_conv *conv, const void *input, const void *layer, int64_t output_index, void *result)
{
    const clqi_conv_position at = clqi_conv_locate(conv, output_index);
    const clqi_conv_channel *channels = layer;
    const clqi_conv_channel *channel = &channels[at.channel];
    const void *weights = channels + clqi_conv_outputs(conv);
    int32_t sum = (int32_t)(sum_of_products(conv, input, weights, &at, channel->zero_point) + (uint32_t)channel->bias);
    if (conv->output_dtype == CLQ_I32) {
        sum = conv->relu && sum < 0 ? 0 : sum;
        memcpy(result, &sum, sizeof sum);
        return;
    }
    float value = (float)sum * channel->multiplier;
    if (conv->relu && value <= 0)
        value = 0;
    if (conv->output_dtype == CLQ_F32)
        memcpy(result, &value, sizeof value);
    else
        *(uint8_t *)result = requantize(conv, value);
}

float clqi_conv_float(const clqi_conv *conv, const float *input, const float *layer, int64_t output_index,
                      double *tolerance)
{
    const clqi_conv_position at = clqi_conv_locate(conv, output_index);
    const int64_t taps = conv->y.kernel * conv->x.kernel;
    const int64_t depth = clqi_conv_depth(conv);
    const float *weights = layer + at.channel * (depth + 1);
    double sum = weights[depth];
    double magnitude = fabs(sum);
    double flushed = 2; /* what a device without subnormals may lose, in units of FLT_MIN */
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t first = clqi_conv_input_index(conv, &at, 0, tap / conv->x.kernel, tap % conv->x.kernel);
        for (int64_t c = 0; c < conv->group_inputs; c++) {
            const double x = first < 0 ? 0 : input[first + c * conv->channel_step];
            const double w = weights[c * taps + tap];
            sum += x * w;
            magnitude += fabs(x * w);
            flushed += 2 + fabs(x) + fabs(w);
        }
    }
    *tolerance = magnitude < FLT_MAX / 2 ? (double)(depth + 2) * FLT_EPSILON * magnitude + flushed * FLT_MIN : INFINITY;
    return (float)sum;
}
