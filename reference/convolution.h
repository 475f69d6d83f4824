/* The definition of convolution. A GEMM is the convolution of one row of pixels with a 1 x 1 kernel. */
#ifndef CLQI_REFERENCE_CONVOLUTION_H
#define CLQI_REFERENCE_CONVOLUTION_H

#include "clquant/tensor.h"

typedef struct clqi_conv_axis {
    int64_t input, output, kernel;
    int64_t stride, dilation;
    int64_t pad;  /* before the first element; the output's size implies the rest */
    int64_t step; /* between neighbours in the input, in elements */
} clqi_conv_axis;

typedef struct clqi_conv {
    int64_t batch, groups;
    int64_t group_inputs, group_outputs; /* channels */
    clqi_conv_axis y, x;
    int64_t image_step, channel_step; /* in the input */
    bool planar_output;               /* NCHW; otherwise NHWC */
    bool relu;
    clq_dtype input_dtype, weight_dtype, output_dtype;
    int32_t input_zero_point, output_zero_point;
} clqi_conv;

/* An integer layer is one of these for each output channel, then its OIHW weights.
 * A float layer is, for each output channel, its IHW weights and then its bias. */
typedef struct clqi_conv_channel {
    int32_t zero_point;
    int32_t bias;
    float multiplier;
} clqi_conv_channel;

/* One element of the output. */
typedef struct clqi_conv_position {
    int64_t image, channel, y, x;
} clqi_conv_position;

static inline int64_t clqi_conv_outputs(const clqi_conv *conv)
{
    return conv->groups * conv->group_outputs;
}

/* Products in one output. */
static inline int64_t clqi_conv_depth(const clqi_conv *conv)
{
    return conv->group_inputs * conv->y.kernel * conv->x.kernel;
}

/* Of the output, in the whole batch. */
static inline int64_t clqi_conv_pixels(const clqi_conv *conv)
{
    return conv->batch * conv->y.output * conv->x.output;
}

clqi_conv_position clqi_conv_locate(const clqi_conv *conv, int64_t output_index);

/* The input element that the weight (`channel`, `ky`, `kx`) of the output `at` multiplies; -1 in the padding. */
int64_t clqi_conv_input_index(const clqi_conv *conv, const clqi_conv_position *at, int64_t channel, int64_t ky,
                              int64_t kx);

float clqi_conv_multiplier(float input_scale, float weight_scale, float output_scale);

/* Computes one output of an integer layer into `result`. */
void clqi_conv_integer(const clqi_conv *conv, const void *input, const void *layer, int64_t output_index, void *result);

/* One output of a float layer. `tolerance` gets how far a sum in f32, in any order, may be from it: infinite or NaN
 * where that sum may overflow. */
float clqi_conv_float(const clqi_conv *conv, const float *input, const float *layer, int64_t output_index,
                      double *tolerance);

#endif
