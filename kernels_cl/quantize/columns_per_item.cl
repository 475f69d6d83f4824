/* Quantization for CPUs where groups run down the rows: each lane is a column, so nothing is folded or transposed.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    COLUMNS_PER_ITEM.
 * Assumes:    groups that extend along the middle axis alone; an inner axis of whole runs; no search but MX's. */
#include "quantize/encode_quad.h"

#define VECTORS (COLUMNS_PER_ITEM / LANES)

/* The part of one band of groups that a work-item takes. */
typedef struct strip {
    __global const stored_float *values;
    ulong rows, stride;
    uint columns;
} strip;

/* The f32 bits of each column's largest magnitude on one side. */
INLINE void column_maxima(strip work, side wanted, uint16 *maxima)
{
    keys most[COLUMNS_PER_ITEM / KEYS_PER_VECTOR];
    const uint count = work.columns / KEYS_PER_VECTOR;
    for (uint i = 0; i < count; i++)
        most[i] = 0;
    for (ulong row = 0; row < work.rows; row++)
        for (uint i = 0; i < count; i++)
            most[i] = greater_keys(most[i],
                                   keys_of(LOAD(keys, work.values + row * work.stride + i * KEYS_PER_VECTOR), wanted));
    for (uint i = 0; i < work.columns / LANES; i++) {
#if FLOAT_TYPE == TYPE_F32
        maxima[i] = as_uint16(most[i]);
#else
        maxima[i] = as_uint16(widen(CONVERT(i % 2 ? most[i / 2].hi : most[i / 2].lo, uint16), FLOAT_TYPE));
#endif
    }
}

INLINE group_scale choose_scale(strip work, uint vector, value_range range, const quantization_arguments *problem)
{
    const group_scale plain = plain_scale(range, problem);
#if SEARCH && SCALE_FORMAT == SCALE_E8M0
    search_value values[BLOCK_COLUMNS];
    for (uint row = 0; row < work.rows; row++)
        values[row] = search_prepare(load_floats(work.values + row * work.stride + vector * LANES), plain, range);
    return search_lanes(values, (uint)work.rows, plain, range, problem);
#else
    return plain;
#endif
}

#if HAS_X86_BYTES

INLINE void split_like_run(float16 low, float16 high, float16 *parts)
{
    parts[0] = SPLITS_BY_PARITY ? (float16)(low.even, high.even) : low;
    parts[1] = SPLITS_BY_PARITY ? (float16)(low.odd, high.odd) : high;
}

/* Encodes the strip's whole quads, and returns their count of columns. */
INLINE uint encode_quads(strip work, const group_scale *chosen, __global uchar *codes,
                         const quantization_arguments *problem)
{
    /* Dense, and in the order of a run's two parts. Whichever of the step and its inverse is not used drops out. */
    float16 steps[VECTORS], inverses[VECTORS];
    int16 zero_points[VECTORS];
    const uint columns = work.columns / QUAD * QUAD;
    for (uint i = 0; i < columns / LANES; i += 2) {
        split_like_run(chosen[i].step, chosen[i + 1].step, steps + i);
        split_like_run(chosen[i].inverse, chosen[i + 1].inverse, inverses + i);
        split_like_run(as_float16(chosen[i].zero_point), as_float16(chosen[i + 1].zero_point),
                       (float16 *)zero_points + i);
    }
    for (ulong row = 0; row < work.rows; row++) {
        __global const stored_float *values = work.values + row * work.stride;
        __global uchar *row_codes = codes + CODE_BYTES(row * work.stride);
        const bool streams = problem->streams_output && (size_t)row_codes % 64 == 0;
        for (uint at = 0; at < columns; at += QUAD) {
            uint16 words[4];
#pragma unroll
            for (uint run = 0; run < 4; run++) {
                const uint i = at / LANES + 2 * run;
                prefetch_run(values + work.rows * work.stride + i * LANES);
                words[run] = encode_run(values + i * LANES, (group_scale){0, steps[i], inverses[i], zero_points[i]},
                                        (group_scale){0, steps[i + 1], inverses[i + 1], zero_points[i + 1]});
            }
            store_quad(values + at, words, row_codes + CODE_BYTES(at), streams, problem);
        }
    }
    return columns;
}

#else
#define encode_quads(work, chosen, codes, problem) 0
#endif

__kernel void quantize(QUANTIZE_PARAMETERS)
{
    const ulong width = problem.extent[2];
    const ulong band = get_global_id(0);
    const ulong column = get_global_id(1) * COLUMNS_PER_ITEM;
    const ulong first_row = band % problem.groups_along[1] * problem.group[1];
    const ulong first = (band / problem.groups_along[1] * problem.extent[1] + first_row) * width + column;
    const strip work = {input + first, LESSER(problem.group[1], problem.extent[1] - first_row), width,
                        (uint)LESSER(width - column, (ulong)COLUMNS_PER_ITEM)};

    uint16 negative[VECTORS], positive[VECTORS];
    column_maxima(work, HAS_ZERO_POINTS ? POSITIVE : EITHER_SIGN, positive);
    if (HAS_ZERO_POINTS)
        column_maxima(work, NEGATIVE, negative);

    group_scale chosen[VECTORS];
    int16 is_unusual = 0;
    for (uint i = 0; i < work.columns / LANES; i++) {
        const value_range range = {HAS_ZERO_POINTS ? negative[i] : 0U, positive[i]};
        chosen[i] = choose_scale(work, i, range, &problem);
        store_scales(chosen[i], scales, zero_points, band * width + column + i * LANES, LANES, &problem);
        is_unusual |= is_out_of_bounds(range, chosen[i]);
        if (any_lane(largest_of(range) >= F32_INFINITY))
            flag_if_not_finite(F32_INFINITY, not_finite);
    }

    const uint done = any_lane(is_unusual) ? 0 : encode_quads(work, chosen, codes + CODE_BYTES(first), &problem);
    for (ulong row = 0; row < work.rows; row++) {
        for (uint at = done; at < work.columns; at += LANES) {
            const ulong index = first + row * width + at;
            encode_vector(input + index, chosen[at / LANES], codes + CODE_BYTES(index), &problem);
        }
    }
    FINISH_STREAMING();
}
