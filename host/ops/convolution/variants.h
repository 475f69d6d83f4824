/* The variants of the integer operations. What one accepts depends on the weights alone, so a layer keeps its variant
 * whatever its input. */
#ifndef CLQI_OPS_CONVOLUTION_VARIANTS_H
#define CLQI_OPS_CONVOLUTION_VARIANTS_H

#include "dispatch/operation.h"

enum {
    CLQI_GEMM_VARIANT_COUNT = 11,
    CLQI_CONV_VARIANT_COUNT = CLQI_GEMM_VARIANT_COUNT + 4,
};

extern const clqi_variant clqi_gemm_variants[CLQI_GEMM_VARIANT_COUNT];
extern const clqi_variant clqi_conv_variants[CLQI_CONV_VARIANT_COUNT];

#endif
