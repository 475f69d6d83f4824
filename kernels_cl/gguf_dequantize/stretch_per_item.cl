/* Dequantization of GGUF's types for CPUs: a work-item takes a long stretch of the output, 16 values at a time.
 * Defined by: reference/gguf/blocks.c, bit for bit.
 * Options:    VALUES_PER_ITEM. */
#include "common/runs.h"
#include "gguf/decode.h"

/* Sixteen fields from `index` on. They lie in 16 bytes, or in the halves of 8, or are the bits of 2. */
INLINE uint16 load_fields(__global const uchar *block, gguf_fields fields, uint index)
{
    const uint position = field_position(fields, index);
    __global const uchar *bytes = block + position / 8;
    if (LEVELS == LEVELS_FP4 && fields.span_log2 == 3) {
        const uint8 pairs = CONVERT(LOAD(uchar8, bytes), uint8);
        return (uint16)(pairs & 15U, pairs >> 4);
    }
    if (LEVELS == LEVELS_INTEGERS && fields.span_log2 == 0)
        return (uint16)LOAD(ushort, bytes) >> (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) & 1U;
    return CONVERT(LOAD(uchar16, bytes), uint16) >> position % 8 & ((1U << fields.bits) - 1);
}

INLINE int16 load_codes(__global const uchar *block, gguf_integers codes, uint index)
{
    uint16 stored = load_fields(block, codes.low, index);
    if (LEVELS != LEVELS_INTEGERS)
        return as_int16(stored);
    if (codes.high.bits)
        stored |= load_fields(block, codes.high, index) << codes.low.bits;
    return (as_int16(stored) ^ codes.flip) + codes.bias;
}

SINGLE_ITEM_KERNEL void dequantize(GGUF_DEQUANTIZE_PARAMETERS)
{
    const uint blocks_per_item = VALUES_PER_ITEM / problem.block_values;
    const ulong first = get_global_id(0) * (ulong)blocks_per_item;
    const ulong end = LESSER(first + blocks_per_item, problem.block_count);
    __global stored_float *target = output + first * problem.block_values;
    for (ulong number = first; number < end; number++) {
        __global const uchar *block = blocks + number * problem.block_bytes;
        for (uint run = 0, index = 0; run < problem.run_count; run++) {
            const grid of_run = load_grid(block, run, &problem);
            for (uint i = 0; i < problem.run_values; i += LANES, index += LANES, target += LANES) {
                const uint16 bits = decode(load_codes(block, problem.codes, index), of_run);
#if FLOAT_TYPE == TYPE_F32
                STORE(uint16, target, bits);
#else
                STORE(ushort16, target, CONVERT(bits, ushort16));
#endif
            }
        }
    }
}
