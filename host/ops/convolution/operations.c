#include "ops/operations.h"

#include "ops/convolution/float_patches.h"
#include "ops/convolution/integer.h"

const clqi_operation *const clqi_convolution_operations[] = {
    &clqi_gemm_operation,
    &clqi_conv_operation,
    &clqi_float_patches_operation,
    NULL,
};
