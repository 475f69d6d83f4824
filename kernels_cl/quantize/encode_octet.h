/* For GPUs: encodes eight values, and writes their codes. */
#include "common/code_octets.h"
#include "common/octets.h"
#include "quantize/contract.h"

INLINE value_range range_of_octet(const float *values)
{
    value_range range = {0, 0};
#pragma unroll
    for (int i = 0; i < 8; i++)
        range = merge_ranges(range, range_of(values[i]));
    return range;
}

INLINE void encode_octet(const float *values, group_scale scale, __global uchar *codes, ulong index,
                         const quantization_arguments *problem)
{
    ulong packed = 0;
#pragma unroll
    for (int i = 0; i < 8; i++)
        packed |= (ulong)encode(values[i], scale, problem) << i * CODE_BITS;
    store_code_octet(packed, codes, index / 8);
}
