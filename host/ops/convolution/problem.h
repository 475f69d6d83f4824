/* What the integer and the float operations share: sizes, kernel arguments and sampling of a clqi_conv. */
#ifndef CLQI_OPS_CONVOLUTION_PROBLEM_H
#define CLQI_OPS_CONVOLUTION_PROBLEM_H

#include "dispatch/operation.h"
#include "kernels_cl/conv/arguments.h"
#include "reference/convolution.h"

enum {
    CLQI_CONV_INPUT,
    CLQI_CONV_LAYER,
    CLQI_CONV_OUTPUT,
    CLQI_CONV_SAMPLE_TURNS = 6,
};

bool clqi_conv_is_depthwise(const clqi_conv *conv);

/* From the input's first element to its last. */
uint64_t clqi_conv_input_bytes(const clqi_conv *conv);
uint64_t clqi_conv_layer_bytes(const clqi_conv *conv);
uint64_t clqi_conv_output_count(const clqi_conv *conv);

void clqi_conv_arguments(const clqi_conv *conv, conv_arguments *arguments);

/* As clqi_sampler_fetch(), for the part of the input that the output `at` reads. */
const void *clqi_conv_fetch_patch(const clqi_conv *conv, const clqi_conv_position *at, clqi_sampler *sampler);

#endif
