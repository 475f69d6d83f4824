/* Dequantization of any shape and grouping, a value a work-item.
 * Defined by: reference/quantize.c, bit for bit. */
#include "dequantize/contract.h"

__kernel void dequantize(DEQUANTIZE_PARAMETERS)
{
    const ulong index = get_global_id(0);
    if (index >= problem.extent[0] * problem.extent[1] * problem.extent[2])
        return;
    /* An odd row of 4-bit codes is followed by one of padding. */
    const ulong slot = index + problem.code_columns % CODES_PER_BYTE * (index / problem.code_columns);
    const uint code = codes[slot / CODES_PER_BYTE] >> slot % CODES_PER_BYTE * 4 & CODE_MASK;
    const group_scale scale = load_scale(scales, zero_points, group_of_index(index, &problem), &problem);
    output[index] = (stored_float)decode(code, scale, &problem);
}
