/* Quantization for CPUs where groups run down the rows: each lane is a column, so nothing is folded or transposed.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    COLUMNS_PER_ITEM.
 * Assumes:    groups that extend along the middle axis alone; an inner axis of whole runs; no search but MX's. */
#include "quantize/mx_in_words.h"
#include "quantize/search_lanes.h"

#define VECTORS (COLUMNS_PER_ITEM / LANES)
#define ROWS_AT_ONCE 8

/* The part of one band of groups that a work-item takes. */
typedef struct strip {
    __global const stored_float *values;
    ulong rows, stride;
    uint columns;
} strip;

INLINE void find_column_keys(strip work, side wanted, __local keys *most)
{
    const uint count = work.columns / KEYS_PER_VECTOR;
    for (uint i = 0; i < count; i++)
        most[i] = 0;
    for (ulong first = 0; first < work.rows; first += ROWS_AT_ONCE) {
        for (uint i = 0; i < count; i++) {
            keys so_far = most[i];
#pragma unroll
            for (uint row = 0; row < ROWS_AT_ONCE; row++) {
                const ulong at = LESSER(first + row, work.rows - 1) * work.stride + i * KEYS_PER_VECTOR;
                so_far = greater_keys(so_far, keys_of(LOAD(keys, work.values + at), wanted));
            }
            most[i] = so_far;
        }
    }
}

/* The f32 bits of 16 columns' keys. */
INLINE uint16 column_magnitudes(__local const keys *most, uint vector)
{
#if FLOAT_TYPE == TYPE_F32
    return as_uint16(most[vector]);
#else
    return as_uint16(widen(CONVERT(vector % 2 ? most[vector / 2].hi : most[vector / 2].lo, uint16), FLOAT_TYPE));
#endif
}

INLINE group_scale choose_scale(strip work, uint vector, value_range range, __local search_value *prepared,
                                const quantization_arguments *problem)
{
    const group_scale plain = plain_scale(range, problem);
#if SEARCH && SCALE_FORMAT == SCALE_E8M0
    for (uint row = 0; row < work.rows; row++)
        prepared[row] = search_prepare(load_floats(work.values + row * work.stride + vector * LANES), plain, range);
    return search_lanes(prepared, (uint)work.rows, plain, range, problem);
#else
    return plain;
#endif
}

INLINE group_scale load_scales(__global const void *scales, __global const int *zero_points, ulong first,
                               const quantization_arguments *problem)
{
    const uint16 stored =
        SCALE_FORMAT != SCALE_FLOAT       ? CONVERT(LOAD(uchar16, (__global const uchar *)scales + first), uint16)
        : problem->scale_type == TYPE_F32 ? LOAD(uint16, (__global const uint *)scales + first)
                                          : CONVERT(LOAD(ushort16, (__global const ushort *)scales + first), uint16);
    return scale_from_stored(stored, HAS_ZERO_POINTS ? LOAD(int16, zero_points + first) : (int16)0, problem);
}

#if HAS_X86_BYTES

/* The columns' scales, in the order of each run's two parts. A factor is a step or its inverse, as apply_scale() needs.
 */
typedef struct run_scales {
    float16 factors[VECTORS];
    int16 zero_points[HAS_ZERO_POINTS ? VECTORS : 1];
    uint16 word_origins[ENCODES_IN_WORDS ? VECTORS / 2 : 1];
} run_scales;

INLINE float16 part_of_run(float16 low, float16 high, uint part)
{
    if (SPLITS_BY_PARITY)
        return part ? (float16)(low.odd, high.odd) : (float16)(low.even, high.even);
    return part ? high : low;
}

INLINE void keep_run_scales(group_scale low, group_scale high, uint run, __local run_scales *kept)
{
#pragma unroll
    for (uint part = 0; part < 2; part++) {
        kept->factors[2 * run + part] = SCALE_FORMAT == SCALE_E8M0 || RECIPROCAL
                                            ? part_of_run(low.inverse, high.inverse, part)
                                            : part_of_run(low.step, high.step, part);
        if (HAS_ZERO_POINTS)
            kept->zero_points[2 * run + part] =
                as_int16(part_of_run(as_float16(low.zero_point), as_float16(high.zero_point), part));
    }
#if ENCODES_IN_WORDS
    kept->word_origins[run] = (uint16)(as_uint8(CONVERT(word_origin(low.stored), ushort16)),
                                       as_uint8(CONVERT(word_origin(high.stored), ushort16)));
#endif
}

INLINE group_scale kept_scale(__local const run_scales *kept, uint part)
{
    return (group_scale){0, kept->factors[part], kept->factors[part],
                         HAS_ZERO_POINTS ? kept->zero_points[part] : (int16)0};
}

/* Encodes the strip's whole quads, and returns their count of columns. */
INLINE uint encode_quads(strip work, __local const run_scales *kept, __global uchar *codes,
                         const quantization_arguments *problem)
{
    const uint columns = work.columns / QUAD * QUAD;
    for (ulong row = 0; row < work.rows; row++) {
        __global const stored_float *values = work.values + row * work.stride;
        __global uchar *row_codes = codes + CODE_BYTES(row * work.stride);
        const bool streams = problem->streams_output && (size_t)row_codes % 64 == 0;
        for (uint at = 0; at < columns; at += QUAD) {
#pragma unroll
            for (uint run = 0; run < 4; run++)
                prefetch_run(values + work.rows * work.stride + at + run * RUN);
#if ENCODES_IN_WORDS
            __local const uint16 *each = kept->word_origins + at / RUN;
            const uint16 origins[4] = {each[0], each[1], each[2], each[3]};
            if (encode_quad_in_words(values + at, origins, row_codes + CODE_BYTES(at), streams))
                continue;
#endif
            uint16 words[4];
#pragma unroll
            for (uint run = 0; run < 4; run++) {
                const uint part = at / LANES + 2 * run;
                words[run] = encode_run(values + part * LANES, kept_scale(kept, part), kept_scale(kept, part + 1));
            }
            store_quad(values + at, words, row_codes + CODE_BYTES(at), streams, problem);
        }
    }
    return columns;
}

#else
typedef char run_scales;
#define keep_run_scales(low, high, run, kept)
#define encode_quads(work, kept, codes, problem) 0
#endif

SINGLE_ITEM_KERNEL void quantize(QUANTIZE_PARAMETERS)
{
    __local keys positive[COLUMNS_PER_ITEM / KEYS_PER_VECTOR];
    __local keys negative[HAS_ZERO_POINTS ? COLUMNS_PER_ITEM / KEYS_PER_VECTOR : 1];
    __local search_value prepared[SEARCH && SCALE_FORMAT == SCALE_E8M0 ? BLOCK_COLUMNS : 1];
    __local run_scales kept;
    const ulong width = problem.extent[2];
    const ulong band = get_global_id(0);
    const ulong column = get_global_id(1) * COLUMNS_PER_ITEM;
    const ulong first_row = band % problem.groups_along[1] * problem.group[1];
    const ulong first = (band / problem.groups_along[1] * problem.extent[1] + first_row) * width + column;
    const strip work = {input + first, LESSER(problem.group[1], problem.extent[1] - first_row), width,
                        (uint)LESSER(width - column, (ulong)COLUMNS_PER_ITEM)};

    find_column_keys(work, HAS_ZERO_POINTS ? POSITIVE : EITHER_SIGN, positive);
    if (HAS_ZERO_POINTS)
        find_column_keys(work, NEGATIVE, negative);

    group_scale previous = {0, 0, 0, 0};
    int16 is_unusual = 0;
    for (uint i = 0; i < work.columns / LANES; i++) {
        const value_range range = {HAS_ZERO_POINTS ? column_magnitudes(negative, i) : 0U,
                                   column_magnitudes(positive, i)};
        const group_scale scale = choose_scale(work, i, range, prepared, &problem);
        store_scales(scale, scales, zero_points, band * width + column + i * LANES, LANES, &problem);
        if (i % 2)
            keep_run_scales(previous, scale, i / 2, &kept);
        previous = scale;
        is_unusual |= is_out_of_bounds(range, scale);
#if ENCODES_IN_WORDS
        is_unusual |= is_too_small_for_words(range, scale);
#endif
        if (any_lane(largest_of(range) >= F32_INFINITY))
            flag_if_not_finite(F32_INFINITY, not_finite);
    }

    const uint done = any_lane(is_unusual) ? 0 : encode_quads(work, &kept, codes + CODE_BYTES(first), &problem);
    for (ulong row = 0; row < work.rows; row++) {
        for (uint at = done; at < work.columns; at += LANES) {
            const ulong index = first + row * width + at;
            encode_vector(input + index, load_scales(scales, zero_points, band * width + column + at, &problem),
                          codes + CODE_BYTES(index), &problem);
        }
    }
    FINISH_STREAMING();
}
