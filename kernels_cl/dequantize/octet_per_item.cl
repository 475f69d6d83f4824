/* Dequantization for GPUs: a work-item loads 8 codes at once, and stores their values 16 bytes at a time.
 * Defined by: reference/quantize.c, bit for bit.
 * Assumes:    rectangles that are whole octets wide; 16-byte aligned arrays. */
#include "common/code_octets.h"
#include "dequantize/contract.h"

__kernel void dequantize(DEQUANTIZE_PARAMETERS)
{
    const ulong octet = get_global_id(0);
    const ulong row = octet * 8 / problem.columns;
    if (row >= problem.rows)
        return;
    ulong number = row;
    if (problem.group_rows > 1 || problem.groups_across > 1)
        number = row / problem.group_rows * problem.groups_across +
                 (octet * 8 - row * problem.columns) / problem.group_columns;
    const group_scale scale = load_scale(scales, zero_points, number * problem.scale_stride, &problem);
    const ulong packed = load_code_octet(codes, octet);

    uint bits[8];
#pragma unroll
    for (int i = 0; i < 8; i++)
        bits[i] = decode((uint)(packed >> i * CODE_BITS) & CODE_MASK, scale, &problem);
    const uint8 values = vload8(0, bits);
    __global uint4 *target = (__global uint4 *)(output + octet * 8);
    if (FLOAT_TYPE == TYPE_F32) {
        target[0] = values.lo;
        target[1] = values.hi;
    } else {
        target[0] = values.even | values.odd << 16;
    }
}
