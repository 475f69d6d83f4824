/* Dequantization of GGUF's types for GPUs: a work-item takes eight values of one run, and stores 16 bytes at a time.
 * Defined by: reference/gguf/blocks.c, bit for bit. */
#include "gguf/decode.h"

__kernel void dequantize(GGUF_DEQUANTIZE_PARAMETERS)
{
    const ulong index = 8 * (ulong)get_global_id(0);
    if (index >= problem.block_count * problem.block_values)
        return;
    /* Blocks and runs are powers of two long, and a GPU divides slowly. */
    __global const uchar *block = blocks + (index >> (31 - clz(problem.block_values))) * problem.block_bytes;
    const uint within = index & (problem.block_values - 1);
    const grid of_run = load_grid(block, within >> (31 - clz(problem.run_values)), &problem);
    uint bits[8];
#pragma unroll
    for (uint i = 0; i < 8; i++)
        bits[i] = decode(load_integer(block, problem.codes, within + i), of_run);
    __global uint4 *target = (__global uint4 *)(output + index);
#if FLOAT_TYPE == TYPE_F32
    target[0] = (uint4)(bits[0], bits[1], bits[2], bits[3]);
    target[1] = (uint4)(bits[4], bits[5], bits[6], bits[7]);
#else
    *target = (uint4)(bits[0], bits[2], bits[4], bits[6]) | (uint4)(bits[1], bits[3], bits[5], bits[7]) << 16;
#endif
}
