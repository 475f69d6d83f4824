/* Histogram for GPUs: a work-group counts into local memory, and adds what is not zero to global memory. Zeros, and
 * each work-item's most crowded bin, are counted in registers, so they do not queue on one atomic.
 * `count` tries the span it is given while it finds the extremes; `finish` reads the values again only if that failed.
 * Defined by: reference/histogram.c, bit for bit.
 * Options:    INPUT_*, WORK_GROUP (a power of two), LOADS (16-byte loads in flight for each work-item).
 * Assumes:    values[first] is 16-byte aligned. */
#include "histogram/bins.h"

#ifndef LOCAL_BINS
#define LOCAL_BINS 4096 /* for each sign; any further out are counted in global memory */
#endif
#define LANES (16 / sizeof(element))

typedef struct {
    int width_exponent;
    int ceiling; /* the first magnitude beyond the bins */
    int limit;
    uint bins, local_bins;
    quick_rule rule;
} binning;

typedef struct {
    int min_key, max_key;
    uint zeros, nans, infinities, ignored;
    uint crowded_slot, crowded_count;
} tally;

INLINE void unpack(uint4 words, int *bits)
{
#if defined(INPUT_F32)
    vstore4(as_int4(words), 0, bits);
#elif defined(INPUT_F16)
    vstore8(as_int8(vload_half8(0, (const half *)&words)), 0, bits);
#else
    vstore8(as_int8((uint8)(words << 16, words & 0xFFFF0000)), 0, bits);
#endif
}

INLINE void count_slot(uint slot, __local uint *counts, tally *own)
{
    if (slot == own->crowded_slot)
        own->crowded_count++;
    else
        atomic_inc(&counts[slot]);
}

INLINE uint quick_slot(int bits, const binning *by)
{
    return (uint)(as_float(bits & MAGNITUDE_BITS) * by->rule.per_width) + (bits < 0 ? 0 : by->local_bins);
}

INLINE void keep(int bits, tally *own)
{
    own->min_key = min(own->min_key, order_key(bits));
    own->max_key = max(own->max_key, order_key(bits));
    own->zeros += (bits & MAGNITUDE_BITS) == 0;
}

/* Slots from 2 x local_bins on stand for global memory. */
INLINE void release_crowded(const binning *by, __local uint *counts, __global uint *target, tally *own)
{
    if (own->crowded_count && own->crowded_slot < 2 * by->local_bins)
        atomic_add(&counts[own->crowded_slot], own->crowded_count);
    else if (own->crowded_count)
        atomic_add(&target[own->crowded_slot - 2 * by->local_bins], own->crowded_count);
    own->crowded_count = 0;
}

/* Any value. Equal neighbours still share one atomic. */
INLINE void count_carefully(int bits, const binning *by, __local uint *counts, __global uint *target, tally *own)
{
    const int magnitude = bits & MAGNITUDE_BITS;
    if (magnitude > by->limit) {
        own->nans += magnitude > INFINITY_BITS;
        own->infinities += magnitude == INFINITY_BITS;
        own->ignored += magnitude < INFINITY_BITS;
        return;
    }
    keep(bits, own);
    if (magnitude == 0 || magnitude >= by->ceiling)
        return;
    const uint bin = bin_of(magnitude, by->width_exponent);
    const uint slot = bin < by->local_bins ? bin + (bits < 0 ? 0 : by->local_bins)
                                           : 2 * by->local_bins + bin + (bits < 0 ? 0 : by->bins);
    if (slot != own->crowded_slot)
        release_crowded(by, counts, target, own);
    own->crowded_slot = slot;
    own->crowded_count++;
}

INLINE void count_vector(uint4 words, const binning *by, __local uint *counts, __global uint *target, tally *own)
{
    int bits[LANES], largest = 0;
    unpack(words, bits);
#pragma unroll
    for (uint lane = 0; lane < LANES; lane++)
        largest = max(largest, bits[lane] & MAGNITUDE_BITS);
    if (largest >= by->rule.bound) {
#pragma unroll
        for (uint lane = 0; lane < LANES; lane++)
            count_carefully(bits[lane], by, counts, target, own);
        return;
    }
    /* A slot that comes twice running is probably the crowded one. */
    const uint first_slot = quick_slot(bits[0], by);
    if (first_slot != own->crowded_slot && first_slot == quick_slot(bits[1], by) && bits[0] & MAGNITUDE_BITS) {
        release_crowded(by, counts, target, own);
        own->crowded_slot = first_slot;
    }
#pragma unroll
    for (uint lane = 0; lane < LANES; lane++) {
        keep(bits[lane], own);
        if (bits[lane] & MAGNITUDE_BITS)
            count_slot(quick_slot(bits[lane], by), counts, own);
    }
}

/* Adds the work-group's share of the values that are under 2^span to the counts in `target`. */
INLINE_WITH_BARRIER void count_share(__global const element *values, histogram_problem problem, int span,
                                     __local uint *counts, __global uint *target, tally *own)
{
    binning by = {span - log2_of(problem.bins), power_bits(span), problem.limit, problem.bins};
    by.local_bins = min(problem.bins, (uint)LOCAL_BINS);
    by.rule = quick_rule_for(by.width_exponent, by.local_bins, problem.limit);
    for (uint slot = get_local_id(0); slot < 2 * by.local_bins; slot += WORK_GROUP)
        counts[slot] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    __global const uint4 *vectors = (__global const uint4 *)(values + problem.first);
    const uint vector_count = problem.count / LANES, stride = get_global_size(0);
    for (uint at = get_global_id(0); at < vector_count; at += LOADS * stride) {
        uint4 words[LOADS];
#pragma unroll
        for (uint i = 0; i < LOADS; i++)
            words[i] = vectors[min(at + i * stride, vector_count - 1)];
#pragma unroll
        for (uint i = 0; i < LOADS; i++)
            if (at + i * stride < vector_count)
                count_vector(words[i], &by, counts, target, own);
    }
    const uint last = vector_count * LANES + get_global_id(0);
    if (last < problem.count)
        count_carefully(load_bits(values + problem.first + last), &by, counts, target, own);
    release_crowded(&by, counts, target, own);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint slot = get_local_id(0); slot < 2 * by.local_bins; slot += WORK_GROUP)
        if (counts[slot])
            atomic_add(&target[slot < by.local_bins ? slot : slot - by.local_bins + by.bins], counts[slot]);
}

/* Reduces the group's tallies in `rows`, a row for each header word, and adds them to `header`. */
INLINE_WITH_BARRIER void add_tallies(tally own, __local int *rows, __global int *header)
{
    const uint id = get_local_id(0);
    __local int *column = rows + id;
    barrier(CLK_LOCAL_MEM_FENCE);
    column[MIN_KEY * WORK_GROUP] = own.min_key;
    column[MAX_KEY * WORK_GROUP] = own.max_key;
    column[ZEROS * WORK_GROUP] = own.zeros;
    column[NANS * WORK_GROUP] = own.nans;
    column[INFINITIES * WORK_GROUP] = own.infinities;
    column[IGNORED * WORK_GROUP] = own.ignored;
    for (uint gap = WORK_GROUP / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id < gap) {
            column[MIN_KEY * WORK_GROUP] = min(column[MIN_KEY * WORK_GROUP], column[MIN_KEY * WORK_GROUP + gap]);
            column[MAX_KEY * WORK_GROUP] = max(column[MAX_KEY * WORK_GROUP], column[MAX_KEY * WORK_GROUP + gap]);
#pragma unroll
            for (uint word = ZEROS; word <= IGNORED; word++)
                column[word * WORK_GROUP] += column[word * WORK_GROUP + gap];
        }
    }
    if (id == 0) {
        atomic_min(&header[MIN_KEY], column[MIN_KEY * WORK_GROUP]);
        atomic_max(&header[MAX_KEY], column[MAX_KEY * WORK_GROUP]);
        for (uint word = ZEROS; word <= IGNORED; word++)
            atomic_add(&header[word], column[word * WORK_GROUP]);
    }
}

__kernel void clear(__global const element *restrict values, __global uint *restrict result,
                    __global uint *restrict trial, histogram_problem problem)
{
    const uint word = get_global_id(0);
    if (word < HEADER_WORDS + 2 * problem.bins)
        result[word] = trial[word] = word == MIN_KEY ? INT_MAX : word == MAX_KEY ? INT_MIN : 0;
}

__kernel __attribute__((reqd_work_group_size(WORK_GROUP, 1, 1))) void count(__global const element *restrict values,
                                                                            __global uint *restrict result,
                                                                            __global uint *restrict trial,
                                                                            histogram_problem problem)
{
    __local uint counts[2 * LOCAL_BINS];
    tally own = {INT_MAX, INT_MIN};
    count_share(values, problem, problem.least_span, counts, trial + HEADER_WORDS, &own);
    add_tallies(own, (__local int *)counts, (__global int *)trial);
}

__kernel __attribute__((reqd_work_group_size(WORK_GROUP, 1, 1))) void finish(__global const element *restrict values,
                                                                             __global uint *restrict result,
                                                                             __global const uint *restrict trial,
                                                                             histogram_problem problem)
{
    __local uint counts[2 * LOCAL_BINS];
    const int span = span_between(trial[MIN_KEY], trial[MAX_KEY], problem.least_span);
    const bool is_counted = span == problem.least_span;
    const uint copied_words = HEADER_WORDS + (is_counted ? 2 * problem.bins : 0);
    for (uint word = get_global_id(0); word < copied_words; word += get_global_size(0))
        result[word] = word == SPAN ? span : trial[word];
    /* Every work-item meets the barriers, which some compilers need; with no values they cost little. */
    if (is_counted)
        problem.count = 0;
    tally unused = {INT_MAX, INT_MIN};
    count_share(values, problem, span, counts, result + HEADER_WORDS, &unused);
}
