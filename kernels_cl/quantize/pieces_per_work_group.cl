/* Quantization of long groups of any shape for GPUs. A work-group takes one piece of a group, and leaves its range and
 * then its search terms in scratch memory. Integer sums make the result the same for any number of pieces.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    WORK_GROUP, at least SEARCH_TERMS.
 * Assumes:    float scales that are not given; 16-byte aligned arrays; a grid of groups by pieces. */
#define SEARCH_SUM ulong
#include "quantize/encode_any_octet.h"
#include "quantize/encode_octet.h"

#define PIECE_KERNEL __kernel __attribute__((reqd_work_group_size(WORK_GROUP, 1, 1))) void
#define PIECE_PARAMETERS QUANTIZE_ARRAYS, __global piece_sums *restrict all_sums, const quantization_arguments problem

#define OWN_GROUP_SUMS (all_sums + get_group_id(0) * get_num_groups(1))

/* Pieces interleave, so neighbouring work-items load neighbouring octets. */
#define FOR_EACH_OWN_OCTET(member, count)                                                         \
    for (ulong member = (get_group_id(1) * WORK_GROUP + get_local_id(0)) * 8UL; member < (count); \
         member += get_num_groups(1) * WORK_GROUP * 8UL)

INLINE bool has_whole_octets(const quantization_arguments *problem)
{
    return problem->extent[2] % 8 == 0 && problem->group[2] % 8 == 0;
}

/* Past the group's end come zeros, which change neither its range nor its errors. */
INLINE void load_members(__global const stored_float *input, box group, ulong member, float *values,
                         const quantization_arguments *problem)
{
    const ulong run = group.extent[0] * group.extent[1] == 1 ? 0 : member / group.extent[2];
    ulong outer = group.extent[0] == 1 ? 0 : run / group.extent[1];
    ulong middle = run - outer * group.extent[1], inner = member - run * group.extent[2];
    if (has_whole_octets(problem)) {
        load_octet(input, group.first + (outer * problem->extent[1] + middle) * problem->extent[2] + inner, values);
        return;
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const ulong index = group.first + (outer * problem->extent[1] + middle) * problem->extent[2] + inner;
        values[i] = widen(outer < group.extent[0] ? input[index] : 0, FLOAT_TYPE);
        inner = inner + 1 < group.extent[2] ? inner + 1 : 0;
        middle = inner ? middle : middle + 1 < group.extent[1] ? middle + 1 : 0;
        outer += inner == 0 && middle == 0;
    }
}

INLINE_WITH_BARRIER uint2 range_of_pieces(__global const piece_sums *pieces, __local uint2 *shared)
{
    uint2 mine = 0;
    for (uint piece = get_local_id(0); piece < get_num_groups(1); piece += WORK_GROUP)
        mine = max(mine, (uint2)(pieces[piece].negative, pieces[piece].positive));
    return work_group_greatest(mine, shared);
}

PIECE_KERNEL find_ranges(PIECE_PARAMETERS)
{
    __local uint2 shared[WORK_GROUP];
    const box group = box_of_group(get_group_id(0), &problem);
    value_range range = {0, 0};
    FOR_EACH_OWN_OCTET(member, group.extent[0] * group.extent[1] * group.extent[2])
    {
        float values[8];
        load_members(input, group, member, values, &problem);
        range = merge_ranges(range, range_of_octet(values));
    }
    const uint2 merged = work_group_greatest((uint2)(range.negative, range.positive), shared);
    if (get_local_id(0) == 0) {
        OWN_GROUP_SUMS[get_group_id(1)].negative = merged.x;
        OWN_GROUP_SUMS[get_group_id(1)].positive = merged.y;
    }
}

#if SEARCH

PIECE_KERNEL sum_terms(PIECE_PARAMETERS)
{
    __local uint2 shared[WORK_GROUP];
    __local search_scale candidates[SEARCH_TERMS];
    /* The odd length spreads the rows over the banks. */
    __local ulong terms[SEARCH_TERMS][WORK_GROUP + 1];
    const uint item = get_local_id(0);
    const uint2 merged = range_of_pieces(OWN_GROUP_SUMS, shared);
    const value_range range = {merged.x, merged.y};
    const group_scale plain = plain_scale(range, &problem);
    if (item < SEARCH_TERMS)
        candidates[item] = search_candidate(plain, range, item, &problem);
    for (int term = 0; term < SEARCH_TERMS; term++)
        terms[term][item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    const box group = box_of_group(get_group_id(0), &problem);
    FOR_EACH_OWN_OCTET(member, group.extent[0] * group.extent[1] * group.extent[2])
    {
        float values[8];
        search_value prepared[8];
        load_members(input, group, member, values, &problem);
#pragma unroll
        for (int i = 0; i < 8; i++)
            prepared[i] = search_prepare(values[i], plain, range);
#pragma nounroll
        for (int term = 0; term < SEARCH_TERMS; term++) {
            uint sum = 0;
#pragma unroll
            for (int i = 0; i < 8; i++)
                sum += search_term(prepared[i], candidates[term]);
            terms[term][item] += sum;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < SEARCH_TERMS) {
        ulong sum = 0;
        for (uint other = 0; other < WORK_GROUP; other++)
            sum += terms[item][other];
        OWN_GROUP_SUMS[get_group_id(1)].terms[item] = sum;
    }
}

#endif

/* Only each group's first piece has work here. */
PIECE_KERNEL choose_scales(PIECE_PARAMETERS)
{
    __local uint2 shared[WORK_GROUP];
    const bool is_first = get_group_id(1) == 0;
#if SEARCH
    __local ulong terms[SEARCH_TERMS];
    if (is_first && get_local_id(0) < SEARCH_TERMS) {
        ulong sum = 0;
        for (uint piece = 0; piece < get_num_groups(1); piece++)
            sum += OWN_GROUP_SUMS[piece].terms[get_local_id(0)];
        terms[get_local_id(0)] = sum;
    }
#endif
    const uint2 merged = range_of_pieces(OWN_GROUP_SUMS, shared);
    if (!is_first || get_local_id(0) != 0)
        return;
    const value_range range = {merged.x, merged.y};
    flag_if_not_finite(largest_of(range), not_finite);
    group_scale scale = plain_scale(range, &problem);
#if SEARCH
    const box group = box_of_group(get_group_id(0), &problem);
    ulong sums[SEARCH_TERMS];
#pragma unroll
    for (int term = 0; term < SEARCH_TERMS; term++)
        sums[term] = terms[term];
    scale = search_end(scale, range, sums, group.extent[0] * group.extent[1] * group.extent[2], &problem);
#endif
    store_scale(scales, zero_points, get_group_id(0), scale.stored, scale.zero_point, &problem);
}

__kernel void encode_octets(PIECE_PARAMETERS)
{
    const ulong index = get_global_id(0) * 8UL;
    if (!has_whole_octets(&problem) || problem.code_columns % 8 != 0) {
        encode_any_octet(get_global_id(0), input, codes, scales, zero_points, &problem);
    } else if (index < problem.extent[0] * problem.extent[1] * problem.extent[2]) {
        float values[8];
        load_octet(input, index, values);
        encode_octet(values, load_scale(scales, zero_points, group_of_index(index, &problem), &problem), codes, index,
                     &problem);
    }
}
