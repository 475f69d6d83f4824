/* From a caller's tensors and options to a checked clqi_conv. */
#ifndef CLQI_OPS_CONVOLUTION_GEOMETRY_H
#define CLQI_OPS_CONVOLUTION_GEOMETRY_H

#include "clquant/convolution.h"
#include "reference/convolution.h"

/* What a layer knows of its shape before it sees an input. */
typedef struct clqi_conv_form {
    uint32_t rank; /* of the weights: 2 for a GEMM */
    bool channels_last;
    clq_padding padding;
    int64_t pads[2][2]; /* of y and x: start, end */
} clqi_conv_form;

/* Both fill the form, and the parts of a zeroed `conv` that the weights decide. */
clq_status clqi_conv_read_weights(const clq_tensor *weights, const clq_conv_options *given, clqi_conv_form *form,
                                  clqi_conv *conv, clq_error *error);
clq_status clqi_gemm_read_weights(const clq_tensor *weights, clqi_conv_form *form, clqi_conv *conv, clq_error *error);

/* Fills the parts that the input decides, and the rank and shape of `output`. */
clq_status clqi_conv_read_input(const clqi_conv_form *form, const clq_tensor *input, clqi_conv *conv,
                                clq_tensor *output, clq_error *error);

/* Learns the channel order of an output that has the right shape. */
clq_status clqi_conv_read_output(const clqi_conv_form *form, const clq_tensor *output, clqi_conv *conv,
                                 clq_error *error);

/* The tensor's strides, with the dense ones for "all zero". */
void clqi_strides_of(const clq_tensor *tensor, uint64_t *strides);

/* Elements from the tensor's first to its last; CLQI_TOO_LARGE on overflow. */
uint64_t clqi_span_of(const clq_tensor *tensor);

#endif
