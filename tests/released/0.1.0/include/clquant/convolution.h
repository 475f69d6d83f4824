/* Convolution and GEMM, with the meaning of ONNX's ConvInteger, QLinearConv, Conv and MatMulInteger.
 * Both make a layer, which layer.h runs. Weights may be a strided view, and are copied. */
#ifndef CLQUANT_CONVOLUTION_H
#define CLQUANT_CONVOLUTION_H

#include "clquant/layer.h"

/* A short list of numbers. An empty one means the default. */
typedef struct clq_sizes {
    uint32_t count;
    int64_t values[8];
} clq_sizes;

/* C only: .strides = CLQ_SIZES(2, 2) */
#define CLQ_SIZES(...) ((clq_sizes){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

typedef enum clq_padding {
    CLQ_PADDING_DEFAULT = 0,    /* as `pads` says */
    CLQ_PADDING_SAME_UPPER = 1, /* output = ceil(input / stride), with an odd padding's extra at the end */
    CLQ_PADDING_SAME_LOWER = 2, /* or at the start */
} clq_padding;

typedef struct clq_conv_options {
    size_t size;
    clq_sizes strides;   /* one for each spatial axis; 1 by default */
    clq_sizes dilations; /* likewise */
    clq_sizes pads;      /* each axis's start, then each one's end: top, left, bottom, right */
    clq_sizes groups;    /* one number; 1 by default */
    clq_padding padding; /* padding reads as the input's zero point */
    bool channels_last;  /* the shapes of input and output are NHWC or NWC, not NCHW or NCW. It is the faster order */
} clq_conv_options;

#define CLQ_CONV_OPTIONS(...) (&(clq_conv_options){.size = sizeof(clq_conv_options), __VA_ARGS__})

/* `weights` is OIHW or OIW, in either channel order of the input. Both options may be NULL. */
CLQ_API clq_status clq_conv_create(clq_context *context, const clq_tensor *weights, const clq_conv_options *geometry,
                                   const clq_layer_options *options, clq_layer **layer, clq_error *error);

/* Sets the output's rank and shape from those of the input and the weights. Needs no context and no memory. */
CLQ_API clq_status clq_conv_output_shape(const clq_tensor *input, const clq_tensor *weights,
                                         const clq_conv_options *geometry, clq_tensor *output, clq_error *error);

/* `weights` is [N, K], a row for each output channel, and the layer takes [..., K] to [..., N]. For the [K, N] matrix
 * of MatMulInteger, give the shape [N, K] the strides [1, N]. The input's leading axes must be evenly spaced. */
CLQ_API clq_status clq_gemm_create(clq_context *context, const clq_tensor *weights, const clq_layer_options *options,
                                   clq_layer **layer, clq_error *error);

#endif
