#include "ops/convolution/problem.h"

#include "base/size.h"

bool clqi_conv_is_depthwise(const clqi_conv *conv)
{
    return conv->groups > 1 && conv->group_inputs == 1 && conv->group_outputs == 1;
}

uint64_t clqi_conv_input_bytes(const clqi_conv *conv)
{
    if (conv->batch == 0 || conv->y.input == 0 || conv->x.input == 0)
        return 0;
    const int64_t last = (conv->batch - 1) * conv->image_step +
                         (conv->groups * conv->group_inputs - 1) * conv->channel_step +
                         (conv->y.input - 1) * conv->y.step + (conv->x.input - 1) * conv->x.step;
    return (uint64_t)(last + 1) * clq_dtype_size(conv->input_dtype);
}

uint64_t clqi_conv_layer_bytes(const clqi_conv *conv)
{
    const uint64_t depth = (uint64_t)clqi_conv_depth(conv);
    return (uint64_t)clqi_conv_outputs(conv) *
           (conv->weight_dtype == CLQ_F32 ? (depth + 1) * sizeof(float) : sizeof(clqi_conv_channel) + depth);
}

uint64_t clqi_conv_output_count(const clqi_conv *conv)
{
    return (uint64_t)(clqi_conv_pixels(conv) * clqi_conv_outputs(conv));
}

static conv_axis narrowed(const clqi_conv_axis *axis)
{
    return (conv_axis){axis->input > 1 ? axis->step : 0,
                       (int)axis->input,
                       (int)axis->output,
                       (int)axis->kernel,
                       (int)axis->stride,
                       (int)axis->dilation,
                       (int)axis->pad};
}

static bool is_pointwise(const conv_axis *axis)
{
    return axis->taps == 1 && axis->stride == 1 && axis->output == axis->input;
}

/* A pointwise convolution of evenly spaced rows is that of one long row. */
static void flatten(conv_arguments *a)
{
    if (!is_pointwise(&a->y) || !is_pointwise(&a->x) || (a->y.input > 1 && a->y.step != a->x.input * a->x.step))
        return;
    a->x.input = a->x.output = a->plane;
    a->y.input = a->y.output = 1;
}

void clqi_conv_arguments(const clqi_conv *conv, conv_arguments *a)
{
    a->input_bytes = (long)clqi_conv_input_bytes(conv);
    a->image_step = conv->batch > 1 ? conv->image_step : 0;
    a->channel_step = conv->channel_step;
    a->y = narrowed(&conv->y);
    a->x = narrowed(&conv->x);
    a->pixels = (int)clqi_conv_pixels(conv);
    a->plane = a->y.output * a->x.output;
    a->groups = (int)conv->groups;
    a->group_inputs = (int)conv->group_inputs;
    a->group_outputs = (int)conv->group_outputs;
    a->depth = (int)clqi_conv_depth(conv);
    flatten(a);
    const long run = clqi_conv_is_depthwise(conv) ? a->groups : a->group_inputs;
    a->has_aligned_runs = a->channel_step == 1 && (run | a->image_step | a->y.step | a->x.step) % 16 == 0;
    a->input_flip = conv->input_dtype == CLQ_I8 ? 0x80 : 0;
    a->input_zero_point = conv->input_zero_point + a->input_flip;
    a->output_kind = conv->output_dtype == CLQ_I32   ? CONV_OUTPUT_I32
                     : conv->output_dtype == CLQ_F32 ? CONV_OUTPUT_F32
                                                     : CONV_OUTPUT_BYTES;
    a->planar_output = conv->planar_output;
    a->relu = conv->relu;
    a->output_zero_point = conv->output_zero_point;
    a->output_greatest = (conv->output_dtype == CLQ_I8 ? INT8_MAX : UINT8_MAX) - conv->output_zero_point;
    a->output_least = conv->relu ? 0 : a->output_greatest - UINT8_MAX;
}

const void *clqi_conv_fetch_patch(const clqi_conv *conv, const clqi_conv_position *at, clqi_sampler *sampler)
{
    uint64_t first = UINT64_MAX, last = 0;
    for (int64_t tap = 0; tap < conv->y.kernel * conv->x.kernel; tap++) {
        const int64_t index = clqi_conv_input_index(conv, at, 0, tap / conv->x.kernel, tap % conv->x.kernel);
        if (index >= 0) {
            first = clqi_min(first, (uint64_t)index);
            last = clqi_max(last, (uint64_t)index);
        }
    }
    if (first > last)
        return "";
    const uint64_t size = clq_dtype_size(conv->input_dtype);
    return clqi_sampler_fetch_strided(sampler, CLQI_CONV_INPUT, first * size, (last - first + 1) * size,
                                      (uint64_t)conv->channel_step * size, (uint64_t)conv->group_inputs);
}
