/* What every dequantize kernel takes. */
#include "common/groups.h"
#include "common/scales.h"

#define DEQUANTIZE_PARAMETERS                                                           \
    __global stored_float *restrict output, __global const uchar *restrict codes,       \
        __global const void *restrict scales, __global const int *restrict zero_points, \
        const quantization_arguments problem
