/* Histogram for CPUs: a work-item takes a long run, and reads it once whatever the values. Vector code turns a block
 * into slots; scalar code counts them into four 16-bit copies of the histogram in turn, so that a crowded bin does not
 * wait on its own last store. An item widens its own bins when a larger value comes, and `merge` aligns the items.
 * Defined by: reference/histogram.c, bit for bit.
 * Options:    INPUT_*, BLOCK (a multiple of 16), PREFETCH_BYTES. */
#include "histogram/lanes.h"

#define COPIES 4
#define ZERO_SLOTS 16    /* after the bins: one for each lane, since half of a ReLU's output is zeros */
#define COPY_PADDING 288 /* holds those and 16 spare slots, and puts the copies of a bin in different cache sets */
#define MERGED_BINS 256
#define CROWD_VOTES 12 /* of 16 */
#define BLOCKS_PER_VOTE (8192 / BLOCK)
#define BLOCKS_PER_FLUSH (65535 * COPIES / BLOCK)

/* An item's scratch memory is a result, then its copies. */
uint part_words(uint bins)
{
    return HEADER_WORDS + 2 * bins + COPIES * (2 * bins + COPY_PADDING) / 2;
}

INLINE int16 slots_of(int16 bits, int16 bin, int bins)
{
    return (bits & MAGNITUDE_BITS) == 0 ? 2 * bins + LANE : bin + (bins & ~(bits >> 31));
}

INLINE int16 quick_slots(int16 bits, quick_rule rule, int bins)
{
    return slots_of(bits, convert_int16(as_float16(bits & MAGNITUDE_BITS) * rule.per_width), bins);
}

/* Moves the copies into the result, before a count can overflow or the bins change. */
void flush(__global uint *part, __global ushort *copies, uint bins)
{
    const uint stride = 2 * bins + COPY_PADDING;
    for (uint slot = 0; slot < 2 * bins + ZERO_SLOTS; slot += 16) {
        uint16 sum = 0;
        for (uint copy = 0; copy < COPIES; copy++) {
            sum += convert_uint16(vload16(0, copies + copy * stride + slot));
            vstore16((ushort16)0, 0, copies + copy * stride + slot);
        }
        if (slot < 2 * bins)
            vstore16(vload16(0, part + HEADER_WORDS + slot) + sum, 0, part + HEADER_WORDS + slot);
        else
            part[ZEROS] += lane_sum(as_int16(sum));
    }
}

void widen(__global uint *part, uint bins, int doublings)
{
    for (__global uint *side = part + HEADER_WORDS; side < part + HEADER_WORDS + 2 * bins; side += bins)
        for (uint bin = 1; bin < bins; bin++)
            if (side[bin]) {
                side[bin >> min(doublings, 31)] += side[bin];
                side[bin] = 0;
            }
}

/* For a block that is short, or has a value to leave out or one beyond the bins. What is left out is given a zero's
 * slot, and taken off the zeros. */
__attribute__((noinline)) void careful_slots(__global const element *values, uint count, histogram_problem problem,
                                             __global uint *part, __global ushort *copies, int *slots)
{
    if (count == BLOCK) {
        for (uint i = 0; i < BLOCK; i += 16)
            vstore16(load_lanes(values + i), 0, slots + i);
    } else {
        for (uint i = 0; i < BLOCK; i++)
            slots[i] = i < count ? load_bits(values + i) : MAGNITUDE_BITS;
    }
    int16 least = as_int(part[MIN_KEY]), greatest = as_int(part[MAX_KEY]), nans = 0, infinities = 0, dropped = 0;
    const bool is_empty = least.x > greatest.x;
    for (uint i = 0; i < BLOCK; i += 16) {
        const int16 bits = vload16(0, slots + i), magnitude = bits & MAGNITUDE_BITS, key = order_keys(bits);
        const int16 is_dropped = magnitude > problem.limit;
        nans -= magnitude > INFINITY_BITS;
        infinities -= magnitude == INFINITY_BITS;
        dropped -= is_dropped;
        least = is_dropped ? least : SMALLER(least, key);
        greatest = is_dropped ? greatest : LARGER(greatest, key);
        vstore16(bits & ~is_dropped, 0, slots + i);
    }
    part[NANS] += lane_sum(nans) - (BLOCK - count);
    part[INFINITIES] += lane_sum(infinities);
    part[IGNORED] += lane_sum(dropped - nans - infinities);
    part[ZEROS] -= lane_sum(dropped);
    part[MIN_KEY] = -largest_lane(-least);
    part[MAX_KEY] = largest_lane(greatest);

    const int span = span_between(part[MIN_KEY], part[MAX_KEY], part[SPAN]);
    if (span != (int)part[SPAN] && !is_empty) {
        flush(part, copies, problem.bins);
        widen(part, problem.bins, span - (int)part[SPAN]);
    }
    part[SPAN] = span;
    const int width_exponent = span - log2_of(problem.bins);
    const quick_rule rule = quick_rule_for(width_exponent, problem.bins, problem.limit);
    for (uint i = 0; i < BLOCK; i += 16) {
        const int16 bits = vload16(0, slots + i);
        int16 bin = convert_int16(as_float16(bits & MAGNITUDE_BITS) * rule.per_width);
        if (width_exponent < -126) {
            for (uint lane = i; lane < i + 16; lane++)
                slots[lane] = bin_of(slots[lane] & MAGNITUDE_BITS, width_exponent);
            bin = vload16(0, slots + i);
        }
        vstore16(slots_of(bits, bin, problem.bins), 0, slots + i);
    }
}

/* Volatile, or the compiler would take the slots out of vectors one by one, which is slower than loading them. */
INLINE void count_slots(const volatile uint *slots, uint count, __global ushort *copies, uint bins)
{
    const uint stride = 2 * bins + COPY_PADDING;
    __global ushort *second = copies + stride, *third = second + stride, *fourth = third + stride;
    for (const volatile uint *end = slots + count; slots < end; slots += 16) {
#pragma unroll
        for (uint i = 0; i < 16; i += COPIES) {
            copies[slots[i]]++;
            second[slots[i + 1]]++;
            third[slots[i + 2]]++;
            fourth[slots[i + 3]]++;
        }
    }
}

/* Counts whole blocks until one needs care, and returns how many. If `has_crowd`, zeros and the slot `crowded` are
 * counted in vectors instead. A block's slots are counted a turn late, when their stores are long done. */
INLINE uint count_blocks(__global const element *values, uint blocks, quick_rule rule, uint bins, bool has_crowd,
                         int crowded, __global uint *part, __global ushort *copies)
{
    const int16 spare = 2 * (int)bins + ZERO_SLOTS + LANE;
    int16 buffers[2][BLOCK / 16 + 1], zeros = 0, crowd = 0;
    extremes seen = no_extremes();
    uint done = 0, pending = 0;
    for (; done < blocks; done++, values += BLOCK) {
        int *slots = (int *)buffers[done & 1];
        extremes new_seen = seen;
        int16 new_zeros = zeros, new_crowd = crowd;
        uint count = 0;
#pragma unroll
        for (uint i = 0; i < BLOCK; i += 16) {
#ifdef __x86_64__
            __builtin_prefetch((const void *)((size_t)(values + i) + PREFETCH_BYTES));
#endif
            const int16 bits = load_lanes(values + i), own = quick_slots(bits, rule, bins);
            const int16 is_zero = has_crowd ? (bits & MAGNITUDE_BITS) == 0 : 0;
            const int16 is_crowded = has_crowd ? own == crowded : 0;
            new_seen = include(new_seen, bits);
            new_zeros -= is_zero;
            new_crowd -= is_crowded;
            if (!has_crowd)
                buffers[done & 1][i / 16] = own;
            count += has_crowd ? store_slots(own, is_zero | is_crowded, spare, slots + count) : 16;
        }
        if (has_crowd)
            vstore16(spare, 0, slots + count);
        if (largest_magnitude(new_seen) >= rule.bound)
            break;
        seen = new_seen;
        zeros = new_zeros;
        crowd = new_crowd;
        count_slots((const uint *)buffers[~done & 1], pending, copies, bins);
        pending = count;
    }
    count_slots((const uint *)buffers[~done & 1], pending, copies, bins);
    if (done)
        record_extremes(seen, part);
    part[ZEROS] += lane_sum(zeros);
    if (lane_sum(crowd))
        part[HEADER_WORDS + crowded] += lane_sum(crowd);
    return done;
}

/* The first 16 values vote on whether most are zero or in one bin, as a softmax's are. */
uint count_quickly(__global const element *values, uint blocks, histogram_problem problem, __global uint *part,
                   __global ushort *copies)
{
    if (blocks == 0)
        return 0;
    const int bins = problem.bins;
    const quick_rule rule = quick_rule_for((int)part[SPAN] - log2_of(bins), bins, problem.limit);
    const int16 slots = quick_slots(load_lanes(values), rule, bins), is_zero = slots >= 2 * bins;
    const int voted = lane_sum(slots == slots.s0) < lane_sum(slots == slots.s8) ? slots.s0 : slots.s8;
    const int crowded = voted < 2 * bins ? voted : 0;
    if (-lane_sum(is_zero | (slots == crowded)) >= CROWD_VOTES)
        return count_blocks(values, blocks, rule, bins, true, crowded, part, copies);
    return count_blocks(values, blocks, rule, bins, false, 0, part, copies);
}

/* A lone item counts straight into the result. */
SINGLE_ITEM_KERNEL void count(__global const element *restrict values, __global uint *result, __global uint *scratch,
                              histogram_problem problem)
{
    const uint items = get_global_size(0), item = get_global_id(0), bins = problem.bins;
    __global uint *own = scratch + 16 + (ulong)item * part_words(bins);
    __global uint *part = items == 1 ? result : own;
    __global ushort *copies = (__global ushort *)(own + HEADER_WORDS + 2 * bins);
    if (item == 0)
        scratch[0] = items;
    for (uint word = 0; word < HEADER_WORDS + 2 * bins; word += 16)
        vstore16((uint16)0, 0, part + word);
    for (uint slot = 0; slot < COPIES * (2 * bins + COPY_PADDING); slot += 16)
        vstore16((ushort16)0, 0, copies + slot);
    part[SPAN] = problem.least_span;
    part[MIN_KEY] = INT_MAX;
    part[MAX_KEY] = INT_MIN;

    const ulong blocks = (problem.count + BLOCK - 1) / BLOCK;
    const uint end = min((uint)(blocks * (item + 1) / items * BLOCK), problem.count);
    values += problem.first;
    for (uint at = blocks * item / items * BLOCK; at < end;) {
        const uint stop = min(end, at + BLOCKS_PER_FLUSH * BLOCK);
        while (at < stop) {
            const uint wanted = min((stop - at) / BLOCK, (uint)BLOCKS_PER_VOTE);
            const uint done = count_quickly(values + at, wanted, problem, part, copies);
            at += done * BLOCK;
            if (done < wanted || wanted == 0) {
                int slots[BLOCK];
                careful_slots(values + at, min(stop - at, (uint)BLOCK), problem, part, copies, slots);
                count_slots((const uint *)slots, BLOCK, copies, bins);
                at += BLOCK;
            }
        }
        flush(part, copies, bins);
    }
}

/* An item for each MERGED_BINS bins of the result. */
SINGLE_ITEM_KERNEL void merge(__global const element *restrict values, __global uint *restrict result,
                              __global const uint *restrict scratch, histogram_problem problem)
{
    const uint bins = problem.bins, first_slot = get_global_id(0) * MERGED_BINS;
    __global const uint *first_part = scratch + 16, *end = first_part + (ulong)scratch[0] * part_words(bins);
    int16 header = (int16)(problem.least_span, INT_MAX, INT_MIN, 0, (int4)0, (int8)0);
    for (__global const uint *part = first_part; part < end; part += part_words(bins)) {
        const int16 own = as_int16(vload16(0, part));
        header = (int16)(max(header.s0, own.s0), min(header.s1, own.s1), max(header.s2, own.s2), header.s3 + own.s3,
                         header.s4567 + own.s4567, (int8)0);
    }
    if (first_slot == 0)
        vstore16(as_uint16(header), 0, result);

    __global uint *merged = result + HEADER_WORDS + first_slot;
    const uint first_bin = first_slot & (bins - 1);
    for (uint i = 0; i < MERGED_BINS; i++)
        merged[i] = 0;
    for (__global const uint *part = first_part; part < end; part += part_words(bins)) {
        __global const uint *side = part + HEADER_WORDS + first_slot - first_bin;
        const int doublings = min(header.s0 - (int)part[SPAN], 16);
        const ulong stop = min((ulong)bins, (ulong)(first_bin + MERGED_BINS) << doublings);
        if (doublings == 0)
            for (uint i = 0; i < MERGED_BINS; i += 16)
                vstore16(vload16(0, merged + i) + vload16(0, side + first_bin + i), 0, merged + i);
        else
            for (ulong bin = (ulong)first_bin << doublings; bin < stop; bin++)
                merged[(bin >> doublings) - first_bin] += side[bin];
    }
}
