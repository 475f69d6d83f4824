/* Quantization to GGUF's types for CPUs: a work-item takes a long stretch, several blocks at a time. They are
 * transposed so that each has a lane of its own, and then no step of the search crosses lanes. Defined by:
 * reference/gguf/search.c, bit for bit. Options:    VALUES_PER_ITEM. */
/* The five sums of a run with a minimum fit AVX2's registers only at their own width. */
#if defined(__AVX512F__) || !HAS_MINIMUM
#define LANES 16
#else
#define LANES 8
#endif
#define SIDES (LANES / 8)

#include "common/cpu_memory.h"
#include "gguf/whole_block.h"

#define INTERLEAVE_ONES(a, b, at) \
    __builtin_shufflevector(a, b, at, at + 8, at + 1, at + 9, at + 4, at + 12, at + 5, at + 13)
#define INTERLEAVE_TWOS(a, b, at) \
    __builtin_shufflevector(a, b, at, at + 1, at + 8, at + 9, at + 4, at + 5, at + 12, at + 13)

/* Stores the transpose of eight rows in eight lanes of eight vectors. */
INLINE void store_transposed(const float8 *rows, __local float8 *target)
{
    float8 quads[8];
#pragma unroll
    for (uint i = 0; i < 8; i += 4) {
        const float8 first_low = INTERLEAVE_ONES(rows[i], rows[i + 1], 0);
        const float8 first_high = INTERLEAVE_ONES(rows[i], rows[i + 1], 2);
        const float8 second_low = INTERLEAVE_ONES(rows[i + 2], rows[i + 3], 0);
        const float8 second_high = INTERLEAVE_ONES(rows[i + 2], rows[i + 3], 2);
        quads[i] = INTERLEAVE_TWOS(first_low, second_low, 0);
        quads[i + 1] = INTERLEAVE_TWOS(first_low, second_low, 2);
        quads[i + 2] = INTERLEAVE_TWOS(first_high, second_high, 0);
        quads[i + 3] = INTERLEAVE_TWOS(first_high, second_high, 2);
    }
#pragma unroll
    for (uint i = 0; i < 4; i++) {
        target[SIDES * i] = (float8)(quads[i].lo, quads[i + 4].lo);
        target[SIDES * (i + 4)] = (float8)(quads[i].hi, quads[i + 4].hi);
    }
}

INLINE void load_importances(batch from, uint first, uint count, __local lane_float *target)
{
    for (uint i = 0; i < count; i += 8) {
        for (uint side = 0; side < SIDES; side++) {
            float8 rows[8];
#pragma unroll
            for (uint row = 0; row < 8; row++)
                rows[row] = LOAD(float8, from.importances + from.columns[8 * side + row] + first + i);
            store_transposed(rows, (__local float8 *)(target + i) + side);
        }
    }
}

/* Transposing reads memory in an order that the processor does not foresee. */
INLINE void prefetch_upcoming(batch from, uint first, uint count)
{
    for (uint i = first * LANES; i < (first + count) * LANES; i += 64 / sizeof(stored_float))
        PREFETCH(from.upcoming + i);
}

INLINE float8 load_eight(__global const stored_float *values)
{
#if FLOAT_TYPE == TYPE_F32
    return LOAD(float8, values);
#elif FLOAT_TYPE == TYPE_BF16
    return as_float8(CONVERT(LOAD(ushort8, values), uint8) << 16);
#elif defined(__F16C__)
    return __builtin_ia32_vcvtph2ps256(LOAD(short8, values));
#else
    return vload_half8(0, (__global const half *)values);
#endif
}

/* Lanes past `count` repeat the last block. */
INLINE void load_values(__global const stored_float *values, uint count, uint block_values, __local lane_float *target)
{
    for (uint side = 0; side < SIDES; side++) {
        for (uint i = 0; i < block_values; i += 8) {
            float8 rows[8];
#pragma unroll
            for (uint row = 0; row < 8; row++)
                rows[row] = load_eight(values + LESSER(8 * side + row, count - 1) * block_values + i);
            store_transposed(rows, (__local float8 *)(target + i) + side);
        }
    }
}

INLINE void store_blocks(__local const uint *image, uint count, uint block_bytes, __global uchar *target)
{
    for (uint lane = 0; lane < count; lane++, target += block_bytes) {
        for (uint word = 0; word < block_bytes / 4; word++)
            STORE(uint, target + 4 * word, image[word * LANES + lane]);
        for (uint i = block_bytes & ~3U; i < block_bytes; i++)
            target[i] = image[i / 4 * LANES + lane] >> 8 * (i % 4);
    }
}

SINGLE_ITEM_KERNEL void quantize(GGUF_QUANTIZE_PARAMETERS)
{
    __local workspace space;
    const uint blocks_per_item = VALUES_PER_ITEM / problem.block_values;
    const ulong first = get_global_id(0) * (ulong)blocks_per_item;
    const ulong end = LESSER(first + blocks_per_item, problem.block_count);
    ulong across = first % problem.blocks_per_row;
    lane_uint largest = 0;
    for (ulong block = first; block < end; block += LANES) {
        const uint count = LESSER(end - block, LANES);
        ulong columns[LANES];
        for (uint lane = 0; lane < LANES; lane++) {
            columns[lane] = across * problem.block_values;
            across = across + 1 == problem.blocks_per_row ? 0 : across + 1;
        }
        load_values(input + block * problem.block_values, count, problem.block_values, space.values);
        const batch from = {importances, columns, input + (block + count) * problem.block_values};
        largest = greatest(largest, encode_block(&space, from, &problem));
        store_blocks((__local const uint *)space.image, count, problem.block_bytes,
                     blocks + block * problem.block_bytes);
    }
    if (any(largest > problem.largest_value_bits))
        atomic_or(out_of_range, 1);
}
