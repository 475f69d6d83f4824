/* Quantization of short groups for CPUs. A work-item takes a long stretch, 16 groups at a time: their maxima fold into
 * one vector, so the scale rule and the search run on all 16 at once, and the values are encoded while in cache.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    VALUES_PER_ITEM.
 * Assumes:    groups of at most 256 columns; with float scales, of whole runs. */
#include "quantize/mx_in_words.h"
#include "quantize/nvfp4_in_words.h"
#include "quantize/row_ends.h"

#include "common/stretches.h"

#define LONGEST_GROUP (SCALE_FORMAT == SCALE_FLOAT ? 256 : BLOCK_COLUMNS)

/* A scale is a long chain of dependent steps; working out several batches' in a row lets the chains overlap. */
#define BATCHES_AT_ONCE (SCALE_FORMAT == SCALE_E4M3 ? 8 : 2)

typedef struct batch {
    __global const stored_float *values;
    uint groups, length;
} batch;

/* A short batch repeats its last group. */
INLINE __global const stored_float *group_values(batch work, uint group)
{
    return work.values + LESSER(group, work.groups - 1) * work.length;
}

/* Asks for one run of each quad, some batches ahead. Every phase of the work asks for its share, so that memory is
 * never idle. */
INLINE void prefetch_share(batch work, uint at, uint run)
{
    prefetch_run(work.values + at + run * RUN + 16 * BATCHES_AT_ONCE * work.length +
                 PREFETCH_DISTANCE / sizeof(stored_float));
}

INLINE void prefetch_batch_share(batch work, uint run)
{
    for (uint at = 0; at < 16 * work.length; at += QUAD)
        prefetch_share(work, at, run);
}

/* Groups 4 apart share a vector, which makes the last two folds leave all 16 in order. */
INLINE keys fold_four_groups(batch work, uint first, side wanted)
{
    __global const stored_float *values[4];
    keys most[4];
#pragma unroll
    for (uint i = 0; i < 4; i++)
        values[i] = group_values(work, first + 4 * i);
    if (LONGEST_GROUP < KEYS_PER_VECTOR) {
        const uint16 low = (uint16)(LOAD(uint8, values[0]), LOAD(uint8, values[1]));
        const uint16 high = (uint16)(LOAD(uint8, values[2]), LOAD(uint8, values[3]));
        return fold_quarters(keys_of(REINTERPRET(low, keys), wanted), keys_of(REINTERPRET(high, keys), wanted));
    }
#pragma unroll
    for (uint i = 0; i < 4; i++)
        most[i] = keys_of(LOAD(keys, values[i]), wanted);
#pragma nounroll
    for (uint at = KEYS_PER_VECTOR; at < work.length; at += KEYS_PER_VECTOR)
#pragma unroll
        for (uint i = 0; i < 4; i++)
            most[i] = greater_keys(most[i], keys_of(LOAD(keys, values[i] + at), wanted));
    return fold_quarters(fold_halves(most[0], most[1]), fold_halves(most[2], most[3]));
}

INLINE uint16 batch_maxima(batch work, side wanted)
{
    const keys folded = fold_words(fold_words(fold_four_groups(work, 0, wanted), fold_four_groups(work, 1, wanted)),
                                   fold_words(fold_four_groups(work, 2, wanted), fold_four_groups(work, 3, wanted)));
    return magnitudes_of_keys(wanted == EITHER_SIGN ? folded : greater_keys(folded, 0));
}

#if SEARCH

#define VALUES_PER_WORD (4 / (uint)sizeof(stored_float))

/* Lane g of words[i] is word i of group g, from value `at`. The loads spare slow shuffles across 128 bits. */
INLINE void load_transposed(batch work, uint at, uint16 *words)
{
#pragma unroll
    for (uint i = 0; i < 4; i++)
        words[i] = (uint16)(LOAD(uint4, group_values(work, i) + at), LOAD(uint4, group_values(work, i + 4) + at),
                            LOAD(uint4, group_values(work, i + 8) + at), LOAD(uint4, group_values(work, i + 12) + at));
#pragma unroll
    for (int round = 0; round < 2; round++) {
        const uint16 a = words[0], b = words[1], c = words[2], d = words[3];
        words[0] = __builtin_shufflevector(a, b, EVEN_WORDS);
        words[1] = __builtin_shufflevector(c, d, EVEN_WORDS);
        words[2] = __builtin_shufflevector(a, b, ODD_WORDS);
        words[3] = __builtin_shufflevector(c, d, ODD_WORDS);
    }
}

INLINE group_scale search_batch(batch work, group_scale plain, value_range range, __local search_value *values,
                                const quantization_arguments *problem)
{
    for (uint at = 0; at < work.length; at += 4 * VALUES_PER_WORD) {
        uint16 words[4];
        load_transposed(work, at, words);
#pragma unroll
        for (uint i = 0; i < 4 * VALUES_PER_WORD; i++) {
            const uint16 word = words[i / VALUES_PER_WORD];
            const uint16 stored = VALUES_PER_WORD == 1 ? word : i % 2 ? word >> 16 : word & 0xFFFFU;
            values[at + i] = search_prepare(widen(stored, FLOAT_TYPE), plain, range);
        }
    }
    return search_lanes(values, work.length, plain, range, problem);
}

#endif

/* The scales where scalar loads can spread them over a vector. */
typedef struct batch_scales {
    union {
        group_scale lanes;
        struct {
            uint stored[16];
            float step[16], inverse[16];
            int zero_point[16];
        } each;
    };
    uint word_origins[16];
    bool is_ordinary; /* finite, and within what the fast encoders take */
} batch_scales;

INLINE group_scale scale_of(const batch_scales *all, uint group)
{
    return (group_scale){all->each.stored[group], all->each.step[group], all->each.inverse[group],
                         all->each.zero_point[group]};
}

INLINE value_range batch_range(batch work)
{
    return (value_range){KEEPS_SIDES ? batch_maxima(work, NEGATIVE) : 0U,
                         batch_maxima(work, KEEPS_SIDES ? POSITIVE : EITHER_SIGN)};
}

INLINE void choose_scales(batch work, value_range range, ulong first, batch_scales *all, __local search_value *prepared,
                          __global void *scales, __global int *zero_points, __global uint *not_finite,
                          const quantization_arguments *problem)
{
    group_scale scale = plain_scale(range, problem);
#if SEARCH
    scale = search_batch(work, scale, range, prepared, problem);
#endif
    store_scales(scale, scales, zero_points, first, work.groups, problem);
    all->lanes = scale;

    int16 is_unusual = is_out_of_bounds(range, scale);
#if ENCODES_IN_WORDS
    vstore16(word_origin(scale.stored), 0, all->word_origins);
    is_unusual |= is_too_small_for_words(range, scale);
#elif ENCODES_BY_THRESHOLDS
    is_unusual |= step_with_thresholds(scale.step) != as_uint16(scale.step) && range.positive != 0U;
#endif
    all->is_ordinary = !any_lane(is_unusual);
    if (!all->is_ordinary && any_lane(largest_of(range) >= F32_INFINITY))
        flag_if_not_finite(F32_INFINITY, not_finite);
}

INLINE void encode_any_batch(batch work, const batch_scales *all, __global uchar *codes,
                             const quantization_arguments *problem)
{
#pragma nounroll
    for (uint at = 0; at < work.groups * work.length; at += LANES)
        encode_vector(work.values + at, scale_of(all, at / work.length), codes + CODE_BYTES(at), problem);
}

#if HAS_X86_BYTES

INLINE uint16 encode_run_of_batch(batch work, const batch_scales *all, const thresholds *ties, uint run)
{
    __global const stored_float *values = work.values + run * RUN;
#if ENCODES_BY_THRESHOLDS
    return count_thresholds(values, ties, all->each.stored + 2 * run);
#elif BLOCK_COLUMNS == 16
    return encode_run(values, scale_of(all, 2 * run), scale_of(all, 2 * run + 1));
#else
    /* Multiplying by the reciprocal is exact for numbers this small. */
    const group_scale scale = scale_of(all, run * (65536 * RUN / work.length + 1) >> 16);
    return encode_run(values, scale, scale);
#endif
}

INLINE void encode_whole_batch(batch work, const batch_scales *all, const thresholds *ties, __global uchar *codes,
                               const quantization_arguments *problem)
{
    if (!all->is_ordinary) {
        encode_any_batch(work, all, codes, problem);
        return;
    }
    const bool streams = problem->streams_output && (size_t)codes % 64 == 0;
    for (uint at = 0; at < 16 * work.length; at += QUAD) {
        prefetch_share(work, at, 2);
        prefetch_share(work, at, 3);
#if ENCODES_IN_WORDS
        const uint *each = all->word_origins + at / RUN;
        const uint16 origins[4] = {each[0], each[1], each[2], each[3]};
        if (encode_quad_in_words(work.values + at, origins, codes + CODE_BYTES(at), streams))
            continue;
#endif
        uint16 words[4];
#pragma unroll
        for (uint run = 0; run < 4; run++)
            words[run] = encode_run_of_batch(work, all, ties, at / RUN + run);
        store_quad(work.values + at, words, codes + CODE_BYTES(at), streams, problem);
    }
}

#else

INLINE void encode_whole_batch(batch work, const batch_scales *all, const thresholds *ties, __global uchar *codes,
                               const quantization_arguments *problem)
{
    encode_any_batch(work, all, codes, problem);
}

#endif

SINGLE_ITEM_KERNEL void quantize(QUANTIZE_PARAMETERS)
{
    __local search_value prepared[SEARCH ? LONGEST_GROUP : 1];
    const uint length = SCALE_FORMAT == SCALE_FLOAT ? (uint)problem.group_columns : BLOCK_COLUMNS;
    /* The work-items after those of the stretches take the ends of ragged rows. */
    stretch_plan plan;
    plan_stretches(&problem, VALUES_PER_ITEM, 16, &plan);
    if (get_global_id(0) >= plan.items) {
        quantize_row_ends(input, codes, scales, zero_points, not_finite, (get_global_id(0) - plan.items) * LANES,
                          prepared, &problem);
        return;
    }
    const stretches own = own_stretches(&problem, VALUES_PER_ITEM, 16);
    const uint groups = (uint)(own.columns / length);
    value_range ranges[BATCHES_AT_ONCE];
    batch_scales all[BATCHES_AT_ONCE];
    thresholds ties;
    find_thresholds(&ties, &problem);

    for (ulong row = own.first_row; row < own.end_row && groups > 0; row++) {
        __global const stored_float *values = input + row * own.row_columns + own.first_column;
        __global uchar *row_codes = codes + row * CODE_BYTES(own.row_columns) + CODE_BYTES(own.first_column);
        const ulong number = row * problem.groups_across + own.first_column / length;
        if (groups < 16) {
            const batch few = {values, groups, length};
            choose_scales(few, batch_range(few), number, all, prepared, scales, zero_points, not_finite, &problem);
            encode_any_batch(few, all, row_codes, &problem);
            continue;
        }
        for (uint first = 0; first < groups;) {
            /* The last batch overlaps the one before, which is faster than a short one. */
            first = LESSER(first, groups - 16);
            const uint count = LESSER((groups - first) / 16, (uint)BATCHES_AT_ONCE);
#pragma nounroll
            for (uint i = 0; i < count; i++) {
                const batch work = {values + (first + 16 * i) * length, 16, length};
                prefetch_batch_share(work, 0);
                ranges[i] = batch_range(work);
            }
#pragma nounroll
            for (uint i = 0; i < count; i++) {
                const batch work = {values + (first + 16 * i) * length, 16, length};
                prefetch_batch_share(work, 1);
                choose_scales(work, ranges[i], number + first + 16 * i, &all[i], prepared, scales, zero_points,
                              not_finite, &problem);
            }
#pragma nounroll
            for (uint i = 0; i < count; i++, first += 16)
                encode_whole_batch((batch){values + first * length, 16, length}, &all[i], &ties,
                                   row_codes + CODE_BYTES(first * length), &problem);
        }
    }
    FINISH_STREAMING();
}
