/* Quantization to GGUF's types for any device: a work-item takes a block.
 * Defined by: reference/gguf/search.c, bit for bit.
 * Options:    LARGEST_WORK_GROUP. */
#include "gguf/whole_block.h"

INLINE void load_importances(batch from, uint first, uint count, __local float *target)
{
    for (uint i = 0; i < count; i++)
        target[i] = from.importances[*from.columns + first + i];
}

INLINE void prefetch_upcoming(batch from, uint first, uint count)
{
}

__kernel void quantize(GGUF_QUANTIZE_PARAMETERS)
{
    __local workspace spaces[LARGEST_WORK_GROUP];
    __local workspace *space = spaces + get_local_id(0);
    const ulong block = get_global_id(0);
    if (block >= problem.block_count)
        return;
    for (uint i = 0; i < problem.block_values; i++)
        space->values[i] = widen(input[block * problem.block_values + i], FLOAT_TYPE);
    const ulong column = block % problem.blocks_per_row * problem.block_values;
    const batch from = {importances, &column, input};
    if (encode_block(space, from, &problem) > problem.largest_value_bits)
        atomic_or(out_of_range, 1);
    for (uint i = 0; i < problem.block_bytes; i++)
        blocks[block * problem.block_bytes + i] = space->image[i / 4] >> 8 * (i % 4);
}
