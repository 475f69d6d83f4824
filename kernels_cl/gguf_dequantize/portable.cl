/* Dequantization of GGUF's types for any device: a work-item takes a value.
 * Defined by: reference/gguf/blocks.c, bit for bit. */
#include "gguf/decode.h"

__kernel void dequantize(GGUF_DEQUANTIZE_PARAMETERS)
{
    const ulong index = get_global_id(0);
    if (index >= problem.block_count * problem.block_values)
        return;
    __global const uchar *block = blocks + index / problem.block_values * problem.block_bytes;
    const uint within = index % problem.block_values;
    output[index] =
        decode(load_integer(block, problem.codes, within), load_grid(block, within / problem.run_values, &problem));
}
