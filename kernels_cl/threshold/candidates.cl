/* Scores every candidate threshold of every tensor: dimension 1 is the tensor, dimension 0 a run of its candidates.
 * On a GPU a run is one candidate, and neighbouring work-items read neighbouring suffixes, which stay in cache.
 * Defined by: reference/threshold.c: errors bit for bit, cross-entropies within CLQI_LOG_TOLERANCE.
 * Options:    RUN. */
#include "threshold/wide.h"

enum {
    SYMMETRIC_ERROR,
    ASYMMETRIC_ERROR,
    DIVERGENCE
};

typedef threshold_suffix suffix;
typedef threshold_search search;
typedef threshold_score score;

/* The first bin that rounds to a code or a higher one is its boundary / (2 x steps), rounded: here by a product. */
typedef struct {
    uint candidate, steps;
    ulong per_two_steps;
} grid;

/* What a code adds to the squared error, over 4 x candidate. */
wide error_change(__global const suffix *suffixes, uint length, grid by, uint code)
{
    const uint boundary = (2 * code - 1) * by.candidate;
    __global const suffix *beyond = suffixes + min((uint)((boundary + by.steps - 1) * by.per_two_steps >> 36), length);
    return wide_subtract(wide_multiply(wide_of(beyond->count), boundary), beyond->moment);
}

wide symmetric_change(__global const suffix *suffixes, uint length, grid by)
{
    wide sum = wide_of(0);
    for (uint code = 1; code <= by.steps; code++)
        sum = wide_add(sum, error_change(suffixes, length, by, code));
    return sum;
}

/* Raising the zero point by one gives the negative side a code and takes the positive side's highest. */
score asymmetric_change(__global const suffix *negative, uint negative_length, uint positive_length, grid by)
{
    __global const suffix *positive = negative + negative_length + 1;
    wide gained = wide_of(0), lost = wide_of(0);
    score best = {gained, gained};
    for (uint zero_point = 1; zero_point <= by.steps; zero_point++) {
        gained = wide_add(gained, error_change(negative, negative_length, by, zero_point));
        lost = wide_add(lost, error_change(positive, positive_length, by, by.steps + 1 - zero_point));
        const wide change = wide_subtract(gained, lost);
        if (wide_is_less(change, best.error)) {
            best.error = change;
            best.detail.low = zero_point;
        }
    }
    best.error = wide_add(best.error, lost);
    return best;
}

INLINE ulong lane_sum(ulong8 lanes)
{
    const ulong4 four = lanes.lo + lanes.hi;
    return four.x + four.y + four.z + four.w;
}

/* The sum of P x -ln(Q), where Q is a level's count over its occupied bins and over all that is kept. Eight levels go
 * at a time, and a count is multiplied in three parts so that no sum overflows. */
INLINE wide cross_entropy(__global const suffix *suffixes, grid by)
{
    const uint level_bits = popcount(by.steps);
    __global const suffix *last = suffixes + (by.steps * by.candidate >> level_bits), *end = suffixes + by.candidate;
    if (last->count == end->count)
        return wide_of(0);
    const bool fills_last_bin = end->count && end[-1].count == end->count;
    ulong16 numbers = suffixes->count - end->count;
    numbers.s1 = last->count - end->count;
    numbers.s2 = last->occupied - end->occupied + fills_last_bin;
    const uint16 logs = fixed_logs(numbers);
    const wide last_level = wide_multiply(wide_of(last->count), sub_sat(logs.s0 + logs.s2, logs.s1));

    ulong8 low = 0, middle = 0, high = 0;
    __global const suffix *start = suffixes;
    for (uint first = 1; first <= by.steps; first += 8) {
        ulong lanes[16];
#pragma unroll
        for (uint lane = 0; lane < 8; lane++) {
            __global const suffix *next = suffixes + (min(first + lane, by.steps) * by.candidate >> level_bits);
            lanes[2 * lane] = start->count - next->count;
            lanes[2 * lane + 1] = start->occupied - next->occupied;
            start = next;
        }
        const ulong16 levels = vload16(0, lanes);
        const uint16 level_logs = fixed_logs(max(levels, (ulong16)1));
        const ulong8 costs = convert_ulong8(sub_sat(logs.s0 + level_logs.odd, level_logs.even));
        low += (levels.even & 0x3FFFFF) * costs;
        middle += (levels.even >> 22 & 0x3FFFFF) * costs;
        high += (levels.even >> 44) * costs;
    }
    const wide upper = wide_add(wide_shifted(lane_sum(high), 44), wide_shifted(lane_sum(middle), 22));
    return wide_add(wide_add(upper, wide_of(lane_sum(low))), last_level);
}

#if RUN > 1
SINGLE_ITEM_KERNEL
#else
__kernel
#endif
void score_candidates(__global const search *restrict searches, __global const suffix *restrict suffixes,
                      __global score *restrict scores, uint search_count)
{
    __global const search *own = searches + get_global_id(1);
    const uint first = get_global_id(0) * RUN, end = min(first + RUN, own->candidate_count);
    suffixes += own->first_suffix;
    for (uint index = first; index < end; index++) {
        const grid by = {own->first_candidate + index, own->steps, (1UL << 35) / own->steps + 1};
        score result = {wide_of(0), wide_of(0)};
        if (own->kind == ASYMMETRIC_ERROR)
            result = asymmetric_change(suffixes, own->lengths[0], own->lengths[1], by);
        else
            result.error = symmetric_change(suffixes, own->lengths[0], by);
        if (own->kind == DIVERGENCE)
            result.detail = cross_entropy(suffixes, by);
        result.error = wide_add(own->signal, wide_multiply(result.error, 4 * by.candidate));
        scores[own->first_score + index] = result;
    }
}
