/* Dequantization for CPUs: a work-item takes a long stretch of the output in order, 32 values at a time.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    VALUES_PER_ITEM.
 * Assumes:    rectangles whose rows of codes start on a byte. */
#include "dequantize/look_up_run.h"

#include "common/stretches.h"

/* The long way, for any codes and any scale. `count` is at most 16. */
INLINE void decode_some(__global const uchar *codes, uint count, group_scale scale, __global stored_float *target,
                        const quantization_arguments *problem)
{
    ulong low = 0, high = 0;
#pragma unroll
    for (uint i = 0; i < CODE_BITS; i++) {
        low |= i < CODE_BYTES(count) ? (ulong)codes[i] << 8 * i : 0;
        high |= CODE_BITS + i < CODE_BYTES(count) ? (ulong)codes[CODE_BITS + i] << 8 * i : 0;
    }
    const uint4 quads = (uint4)(low, low >> 4 * CODE_BITS, high, high >> 4 * CODE_BITS);
    const uint16 bits = decode(quads.s0000111122223333 >> LANE_NUMBERS % 4 * CODE_BITS & CODE_MASK, scale, problem);
    if (count < LANES) {
        for (uint i = 0; i < count; i++)
            target[i] = (stored_float)bits[i];
    } else if (FLOAT_TYPE == TYPE_F32) {
        STORE(uint16, target, bits);
    } else {
        STORE(ushort16, target, CONVERT(bits, ushort16));
    }
}

#if !LOOKS_UP_VALUES

/* A byte has few values, and working out each one's factor once is much cheaper than doing so for each block. */
typedef struct scale_tables {
    float factors[256];
} scale_tables;

INLINE void start_tables(__local scale_tables *tables, const quantization_arguments *problem)
{
#pragma nounroll
    for (uint first = 0; SCALE_FORMAT != SCALE_FLOAT && first < 256; first += LANES)
        vstore16(factor_of(scale_from_stored(first + LANE_NUMBERS, 0, problem).step), 0, tables->factors + first);
}

#define fill_table(tables, byte, problem)

/* `first` and `second` are the scale bytes of the run's halves. Returns false if the run must go the long way. */
INLINE bool decode_blocks(__global const uchar *codes, uint first, uint second, __local const scale_tables *tables,
                          __global stored_float *target, bool streams, const quantization_arguments *problem)
{
    const float low = tables->factors[first], high = tables->factors[second];
    if (low != low || high != high || !has_finite_codes(codes))
        return false;
    decode_run(codes, (float16)((float8)low, (float8)high), 0, target, streams, problem);
    return true;
}

#endif

#if SCALE_FORMAT == SCALE_FLOAT

INLINE void decode_stretch(__global const uchar *codes, ulong count, __global const void *scales,
                           __global const int *zero_points, ulong number, __local scale_tables *tables,
                           __global stored_float *target, const quantization_arguments *problem)
{
    for (ulong at = 0; at < count; number += problem->scale_stride) {
        const ulong end = LESSER(at + problem->group_columns, count);
        const group_scale scale = load_scale(scales, zero_points, number, problem);
        const float16 factor = factor_of(scale.step);
        const bool is_ordinary = factor.s0 == factor.s0 && (uint)scale.zero_point.s0 <= CODE_MASK;
        const bool streams = problem->streams_output && (size_t)(target + at) % 64 == 0;
        while (at < end) {
            for (; is_ordinary && at + RUN <= end && has_finite_codes(codes + CODE_BYTES(at)); at += RUN) {
                PREFETCH(codes + CODE_BYTES(at) + PREFETCH_DISTANCE);
                decode_run(codes + CODE_BYTES(at), factor, scale.zero_point, target + at, streams, problem);
            }
            for (const ulong run_end = LESSER(at + RUN, end); at < run_end; at = LESSER(at + LANES, end))
                decode_some(codes + CODE_BYTES(at), (uint)LESSER(end - at, (ulong)LANES), scale, target + at, problem);
        }
    }
}

#else

INLINE void decode_stretch(__global const uchar *codes, ulong count, __global const void *scales,
                           __global const int *zero_points, ulong number, __local scale_tables *tables,
                           __global stored_float *target, const quantization_arguments *problem)
{
    __global const uchar *bytes = (__global const uchar *)scales + number;
    const bool streams = problem->streams_output && (size_t)target % 64 == 0;
    for (ulong at = 0; at < count;) {
        for (; at + RUN <= count &&
               decode_blocks(codes + CODE_BYTES(at), bytes[at / BLOCK_COLUMNS],
                             bytes[at / BLOCK_COLUMNS + (BLOCK_COLUMNS < RUN)], tables, target + at, streams, problem);
             at += RUN)
            PREFETCH(codes + CODE_BYTES(at) + PREFETCH_DISTANCE);
#pragma nounroll
        for (const ulong run_end = LESSER(at + RUN, count); at < run_end; at += LANES) {
            const uint byte = bytes[at / BLOCK_COLUMNS];
            fill_table(tables, byte, problem);
            decode_some(codes + CODE_BYTES(at), (uint)LESSER(count - at, (ulong)LANES),
                        scale_from_stored(byte, 0, problem), target + at, problem);
        }
    }
}

#endif

SINGLE_ITEM_KERNEL void dequantize(DEQUANTIZE_PARAMETERS)
{
    __local scale_tables tables;
    start_tables(&tables, &problem);
    const stretches own = own_stretches(&problem, VALUES_PER_ITEM, 1);
    for (ulong row = own.first_row; row < own.end_row; row++) {
        const ulong number =
            row / problem.group_rows * problem.groups_across + own.first_column / problem.group_columns;
        decode_stretch(codes + row * CODE_BYTES(own.row_columns) + CODE_BYTES(own.first_column), own.columns, scales,
                       zero_points, number * problem.scale_stride, &tables,
                       output + row * own.row_columns + own.first_column, &problem);
    }
    FINISH_STREAMING();
}
