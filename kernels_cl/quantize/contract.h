/* What every quantize kernel takes. It sets *not_finite to 1 on seeing a NaN or an infinity. */
#include "common/search.h"

#define QUANTIZE_ARRAYS                                                                                          \
    __global const stored_float *restrict input, __global uchar *restrict codes, __global void *restrict scales, \
        __global int *restrict zero_points, __global uint *restrict not_finite
#define QUANTIZE_PARAMETERS QUANTIZE_ARRAYS, const quantization_arguments problem

INLINE void flag_if_not_finite(uint largest, __global uint *not_finite)
{
    if (largest >= F32_INFINITY)
        atomic_or(not_finite, 1);
}
