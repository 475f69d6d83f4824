/* Quantization of short groups for CPUs. A work-item takes a long stretch, 16 groups at a time: their maxima fold into
 * one vector, so the scale rule and the search run on all 16 at once, and the values are encoded while in cache.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    VALUES_PER_ITEM.
 * Assumes:    contiguous groups of at most 256 values, which are whole runs (for NVFP4, pairs of them are). */
#include "quantize/encode_run.h"

#define LONGEST_GROUP (SCALE_FORMAT == SCALE_FLOAT ? 256 : BLOCK_COLUMNS)

typedef struct batch {
    __global const stored_float *values;
    uint groups, length;
} batch;

/* A short batch repeats its last group. */
INLINE __global const stored_float *group_values(batch work, uint group)
{
    return work.values + LESSER(group, work.groups - 1) * work.length;
}

INLINE keys fold_two_groups(batch work, uint a, uint b, side wanted)
{
    if (LONGEST_GROUP < KEYS_PER_VECTOR) {
        const uint16 both = (uint16)(LOAD(uint8, group_values(work, a)), LOAD(uint8, group_values(work, b)));
        return keys_of(REINTERPRET(both, keys), wanted);
    }
    return fold_halves(greatest_keys(0, group_values(work, a), work.length, wanted),
                       greatest_keys(0, group_values(work, b), work.length, wanted));
}

/* Groups 4 apart share a vector, which makes the last two folds leave all 16 in order. */
INLINE keys fold_four_groups(batch work, uint first, side wanted)
{
    return fold_quarters(fold_two_groups(work, first, first + 4, wanted),
                         fold_two_groups(work, first + 8, first + 12, wanted));
}

INLINE uint16 batch_maxima(batch work, side wanted)
{
    return magnitudes_of_keys(
        fold_words(fold_words(fold_four_groups(work, 0, wanted), fold_four_groups(work, 1, wanted)),
                   fold_words(fold_four_groups(work, 2, wanted), fold_four_groups(work, 3, wanted))));
}

#if SEARCH

/* Four perfect shuffles transpose 16 x 16. */
INLINE void transpose(float16 *rows)
{
#pragma unroll
    for (int round = 0; round < 4; round++) {
        float16 mixed[16];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            mixed[i] = (float16)(rows[2 * i].even, rows[2 * i + 1].even);
            mixed[i + 8] = (float16)(rows[2 * i].odd, rows[2 * i + 1].odd);
        }
#pragma unroll
        for (int i = 0; i < 16; i++)
            rows[i] = mixed[i];
    }
}

INLINE group_scale search_batch(batch work, group_scale plain, value_range range, const quantization_arguments *problem)
{
    float16 values[LONGEST_GROUP];
    for (uint first = 0; first < work.length; first += 16) {
#pragma unroll
        for (uint group = 0; group < 16; group++)
            values[first + group] = load_floats(group_values(work, group) + first);
        transpose(values + first);
    }
    return search_lanes(values, work.length, plain, range, problem);
}

#endif

/* The scales where scalar loads can spread them over a vector. */
typedef union batch_scales {
    group_scale lanes;
    struct {
        uint stored[16];
        float step[16], inverse[16];
        int zero_point[16];
    } each;
} batch_scales;

INLINE group_scale scale_of(const batch_scales *all, uint group)
{
    return (group_scale){all->each.stored[group], all->each.step[group], all->each.inverse[group],
                         all->each.zero_point[group]};
}

INLINE void encode_batch(batch work, const batch_scales *all, __global uchar *codes, bool streams,
                         const quantization_arguments *problem)
{
    for (uint group = 0; group < work.groups; group += LONGEST_GROUP < RUN ? 2 : 1) {
        group_scale first = scale_of(all, group);
        group_scale second = first;
        if (LONGEST_GROUP < RUN) {
            second = scale_of(all, group + 1);
            if (SPLITS_BY_PARITY)
                first.step = second.step = (float16)(first.step.lo, second.step.lo);
        }
        for (uint at = group * work.length, done = 0; done < work.length; at += RUN, done += RUN) {
            prefetch_run(work.values + at + GREATER(PREFETCH_DISTANCE / sizeof(stored_float), 16 * work.length));
            store_run(encode_run(work.values + at, first, second, problem), codes + at / CODES_PER_BYTE, streams);
        }
    }
}

INLINE void mark_nan_blocks(batch work, const batch_scales *all, __global uchar *codes)
{
    for (uint group = 0; group < work.groups; group++)
        if (all->each.stored[group] == E8M0_NAN)
            store_run((ushort)(CODE_SIGN - 1), codes + group * RUN / CODES_PER_BYTE, false);
}

__kernel void quantize(QUANTIZE_PARAMETERS)
{
    const uint length = SCALE_FORMAT == SCALE_FLOAT ? (uint)problem.columns : BLOCK_COLUMNS;
    const ulong groups_per_item = VALUES_PER_ITEM / length / 16 * 16;
    const ulong end = LESSER(problem.rows, (get_global_id(0) + 1) * groups_per_item);
    const bool streams = problem.streams_output && (size_t)codes % 64 == 0;

    for (ulong first = get_global_id(0) * groups_per_item; first < end; first += 16) {
        const batch work = {input + first * length, (uint)LESSER(end - first, 16UL), length};
        __global uchar *batch_codes = codes + first * length / CODES_PER_BYTE;
        value_range range = {0, batch_maxima(work, HAS_ZERO_POINTS ? POSITIVE : EITHER_SIGN)};
        if (HAS_ZERO_POINTS)
            range.negative = batch_maxima(work, NEGATIVE);
        batch_scales all = {plain_scale(range, &problem)};
#if SEARCH
        all.lanes = search_batch(work, all.lanes, range, &problem);
#endif
        store_scales(all.lanes, scales, zero_points, first, work.groups, &problem);
        encode_batch(work, &all, batch_codes, streams, &problem);
        if (any_not_finite(largest_of(range))) {
            flag_if_not_finite(F32_INFINITY, not_finite);
            if (SCALE_FORMAT == SCALE_E8M0)
                mark_nan_blocks(work, &all, batch_codes);
        }
    }
    FINISH_STREAMING();
}
