/* Dequantization of any shape and grouping, a value a work-item.
 * Defined by: reference/quantize.c, bit for bit. */
#include "dequantize/contract.h"

__kernel void dequantize(DEQUANTIZE_PARAMETERS)
{
    const ulong index = get_global_id(0);
    if (index >= problem.extent[0] * problem.extent[1] * problem.extent[2])
        return;
    const ulong position = index * CODE_BITS + -(problem.code_columns * CODE_BITS) % 8 * (index / problem.code_columns);
    const uint next = position % 8 + CODE_BITS > 8 ? codes[position / 8 + 1] : 0;
    const uint code = (codes[position / 8] | next << 8) >> position % 8 & CODE_MASK;
    const group_scale scale = load_scale(scales, zero_points, group_of_index(index, &problem), &problem);
    output[index] = (stored_float)decode(code, scale, &problem);
}
