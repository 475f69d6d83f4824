#include "ops/convolution/geometry.h"

#include <inttypes.h>
#include <string.h>

#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"

/* Kernels count pixels, channels and products in 32 bits, with room for rounding up. */
static const uint64_t max_count = 1 << 30;
static const uint64_t max_span = (uint64_t)1 << 52;

void clqi_strides_of(const clq_tensor *tensor, uint64_t *strides)
{
    const bool is_dense = clqi_tensor_is_dense(tensor);
    uint64_t dense_stride = 1;
    for (uint32_t axis = tensor->rank; axis-- > 0;) {
        strides[axis] = is_dense ? dense_stride : tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
        dense_stride *= tensor->shape[axis];
    }
}

uint64_t clqi_span_of(const clq_tensor *tensor)
{
    if (clqi_tensor_count(tensor) == 0)
        return 0;
    uint64_t strides[CLQ_MAX_RANK];
    clqi_strides_of(tensor, strides);
    uint64_t span = 1;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        span = clqi_add(span, clqi_multiply(tensor->shape[axis] - 1, strides[axis]));
    return span > max_span ? CLQI_TOO_LARGE : span;
}

static clq_status check_count(uint64_t count, const char *what, clq_error *error)
{
    if (count > max_count)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s overflows: the most is 2^30", what);
    return CLQ_OK;
}

/* An empty list leaves `values` as it is. */
static clq_status read_sizes(const clq_sizes *sizes, const char *noun, uint32_t count, int64_t least, int64_t *values,
                             clq_error *error)
{
    if (sizes->count != 0 && sizes->count != count)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the number of %ss is %u; these weights need %u", noun,
                         sizes->count, count);
    for (uint32_t i = 0; i < sizes->count; i++) {
        values[i] = sizes->values[i];
        if (values[i] < least || values[i] > (int64_t)max_count)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a %s is %" PRId64 "; it must be from %" PRId64 " to 2^30",
                             noun, values[i], least);
    }
    return CLQ_OK;
}

static clq_status read_channels(const clq_tensor *weights, int64_t groups, clqi_conv *conv, clq_error *error)
{
    if (clqi_tensor_count(weights) == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the weights are empty");
    if (clqi_span_of(weights) == CLQI_TOO_LARGE)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the strides of the weights overflow");
    if (weights->shape[0] % (uint64_t)groups)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the %" PRIu64 " output channels do not divide into %" PRId64 " groups", weights->shape[0],
                         groups);
    CLQI_TRY(check_count(weights->shape[0], "the number of output channels", error));
    CLQI_TRY(check_count(clqi_multiply(weights->shape[1], (uint64_t)groups), "the number of input channels", error));
    CLQI_TRY(check_count(clqi_tensor_count(weights) / weights->shape[0], "the size of a channel's weights", error));
    conv->groups = groups;
    conv->group_outputs = (int64_t)weights->shape[0] / groups;
    conv->group_inputs = (int64_t)weights->shape[1];
    conv->y = conv->x = (clqi_conv_axis){.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    return CLQ_OK;
}

clq_status clqi_gemm_read_weights(const clq_tensor *weights, clqi_conv_form *form, clqi_conv *conv, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check_shape(weights, "the weights", error));
    if (weights->rank != 2)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the weights have rank %u; a GEMM's are [N, K]", weights->rank);
    *form = (clqi_conv_form){.rank = 2, .channels_last = true};
    return read_channels(weights, 1, conv, error);
}

clq_status clqi_conv_read_weights(const clq_tensor *weights, const clq_conv_options *given, clqi_conv_form *form,
                                  clqi_conv *conv, clq_error *error)
{
    clq_conv_options options;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    CLQI_TRY(clqi_tensor_check_shape(weights, "the weights", error));
    if (weights->rank != 3 && weights->rank != 4)
        return CLQI_FAIL(error, weights->rank > 4 ? CLQ_UNSUPPORTED : CLQ_INVALID_ARGUMENT,
                         "the weights have rank %u; they must be OIW or OIHW", weights->rank);
    if ((uint32_t)options.padding > CLQ_PADDING_SAME_LOWER)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%d is no kind of padding", (int)options.padding);
    if (options.padding != CLQ_PADDING_DEFAULT && options.pads.count)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "give either pads or 'same' padding, not both");

    const uint32_t axes = weights->rank - 2;
    int64_t strides[] = {1, 1}, dilations[] = {1, 1}, pads[4] = {0}, groups = 1;
    CLQI_TRY(read_sizes(&options.strides, "stride", axes, 1, strides, error));
    CLQI_TRY(read_sizes(&options.dilations, "dilation", axes, 1, dilations, error));
    CLQI_TRY(read_sizes(&options.pads, "padding", 2 * axes, 0, pads, error));
    CLQI_TRY(read_sizes(&options.groups, "group count", 1, 1, &groups, error));
    CLQI_TRY(read_channels(weights, groups, conv, error));
    *form = (clqi_conv_form){weights->rank, options.channels_last, options.padding, {{0}}};
    for (uint32_t i = 0; i < axes; i++) {
        const bool is_x = i == axes - 1;
        clqi_conv_axis *axis = is_x ? &conv->x : &conv->y;
        axis->kernel = (int64_t)weights->shape[2 + i];
        axis->stride = strides[i];
        axis->dilation = dilations[i];
        form->pads[is_x][0] = pads[i];
        form->pads[is_x][1] = pads[axes + i];
    }
    return CLQ_OK;
}

static clq_status fit_axis(const clqi_conv_form *form, bool is_x, uint64_t size, uint64_t step, clqi_conv_axis *axis,
                           clq_error *error)
{
    const int64_t reach = (axis->kernel - 1) * axis->dilation + 1;
    int64_t padded = (int64_t)size + form->pads[is_x][0] + form->pads[is_x][1];
    axis->input = (int64_t)size;
    axis->step = (int64_t)step;
    axis->pad = form->pads[is_x][0];
    if (form->padding != CLQ_PADDING_DEFAULT && size > 0) {
        const int64_t needed = (axis->input - 1) / axis->stride * axis->stride + reach;
        padded = needed > axis->input ? needed : axis->input;
        axis->pad = (padded - axis->input + (form->padding == CLQ_PADDING_SAME_LOWER)) / 2;
    }
    CLQI_TRY(check_count((uint64_t)padded, is_x ? "the padded width" : "the padded height", error));
    if (padded < reach)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the input's %s is %" PRId64 " after padding, smaller than the dilated kernel's %" PRId64,
                         is_x ? "width" : "height", padded, reach);
    axis->output = (padded - reach) / axis->stride + 1;
    return CLQ_OK;
}

static clq_status read_image(const clqi_conv_form *form, const clq_tensor *input, const uint64_t *strides,
                             clqi_conv *conv, clq_tensor *output, clq_error *error)
{
    if (input->rank != form->rank)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the input has rank %u, and the weights %u", input->rank,
                         form->rank);
    const uint32_t channel_axis = form->channels_last ? input->rank - 1 : 1;
    const uint32_t x_axis = input->rank - 1 - form->channels_last;
    const uint64_t channels = input->shape[channel_axis];
    if (channels % (uint64_t)conv->groups)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the %" PRIu64 " input channels do not divide into %" PRId64 " groups", channels,
                         conv->groups);
    if (channels != (uint64_t)(conv->groups * conv->group_inputs))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the input has %" PRIu64 " channels (axis %u), and the weights take %" PRId64, channels,
                         channel_axis, conv->groups * conv->group_inputs);
    if (input->rank == 4) {
        CLQI_TRY(fit_axis(form, false, input->shape[x_axis - 1], strides[x_axis - 1], &conv->y, error));
        output->shape[x_axis - 1] = (uint64_t)conv->y.output;
    }
    CLQI_TRY(fit_axis(form, true, input->shape[x_axis], strides[x_axis], &conv->x, error));
    output->shape[x_axis] = (uint64_t)conv->x.output;
    output->shape[channel_axis] = (uint64_t)clqi_conv_outputs(conv);
    conv->batch = (int64_t)input->shape[0];
    conv->image_step = (int64_t)strides[0];
    conv->channel_step = (int64_t)strides[channel_axis];
    return CLQ_OK;
}

static clq_status read_matrix(const clq_tensor *input, const uint64_t *strides, clqi_conv *conv, clq_tensor *output,
                              clq_error *error)
{
    const uint64_t columns = input->rank ? input->shape[input->rank - 1] : 0;
    if (columns != (uint64_t)conv->group_inputs)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the input has %" PRIu64 " columns, and the weights take %" PRId64, columns,
                         conv->group_inputs);
    uint64_t rows = 1, row_step = 0;
    for (uint32_t axis = input->rank - 1; axis-- > 0; rows *= input->shape[axis]) {
        if (rows == 1)
            row_step = strides[axis];
        else if (rows > 0 && input->shape[axis] > 1 && strides[axis] != rows * row_step)
            return CLQI_FAIL(error, CLQ_UNSUPPORTED, "the input's rows are not evenly spaced; make a dense copy");
    }
    output->shape[input->rank - 1] = (uint64_t)conv->group_outputs;
    conv->batch = 1;
    conv->x.input = conv->x.output = (int64_t)rows;
    conv->x.step = (int64_t)row_step;
    conv->channel_step = (int64_t)strides[input->rank - 1];
    return CLQ_OK;
}

clq_status clqi_conv_read_input(const clqi_conv_form *form, const clq_tensor *input, clqi_conv *conv,
                                clq_tensor *output, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check_shape(input, "the input", error));
    if (clqi_span_of(input) == CLQI_TOO_LARGE)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the strides of the input overflow");
    uint64_t strides[CLQ_MAX_RANK] = {0};
    clqi_strides_of(input, strides);
    output->rank = input->rank;
    memcpy(output->shape, input->shape, sizeof output->shape);
    CLQI_TRY(form->rank == 2 ? read_matrix(input, strides, conv, output, error)
                             : read_image(form, input, strides, conv, output, error));
    const uint64_t plane = (uint64_t)(conv->y.output * conv->x.output);
    CLQI_TRY(check_count(clqi_multiply((uint64_t)conv->batch, plane), "the number of output pixels", error));
    return clqi_tensor_check_shape(output, "the output", error);
}

/* The same memory with its channel axis moved to the other end. */
static clq_tensor reordered(const clq_tensor *tensor, bool channels_last)
{
    clq_tensor moved = *tensor;
    const uint32_t others = tensor->rank - 1;
    for (uint32_t i = 0; i < others; i++) {
        const uint32_t from = 1 + (i + (channels_last ? others - 1 : 1)) % others;
        moved.shape[1 + i] = tensor->shape[from];
        moved.strides[1 + i] = tensor->strides[from];
    }
    return moved;
}

clq_status clqi_conv_read_output(const clqi_conv_form *form, const clq_tensor *output, clqi_conv *conv,
                                 clq_error *error)
{
    bool channels_last = form->channels_last;
    if (!clqi_tensor_is_dense(output)) {
        const clq_tensor other = reordered(output, channels_last);
        if (form->rank == 2 || !clqi_tensor_is_dense(&other))
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output must be dense");
        channels_last = !channels_last;
    }
    conv->planar_output = !channels_last && conv->y.output * conv->x.output > 1;
    return CLQ_OK;
}

clq_status clq_conv_output_shape(const clq_tensor *input, const clq_tensor *weights, const clq_conv_options *geometry,
                                 clq_tensor *output, clq_error *error)
{
    if (!output)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output is NULL");
    clqi_conv_form form;
    clqi_conv conv = {0};
    clq_tensor shaped = *output;
    CLQI_TRY(clqi_conv_read_weights(weights, geometry, &form, &conv, error));
    CLQI_TRY(clqi_conv_read_input(&form, input, &conv, &shaped, error));
    *output = shaped;
    return CLQ_OK;
}
