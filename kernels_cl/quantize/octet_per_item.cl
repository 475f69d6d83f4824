/* Quantization of short groups for GPUs, in one pass: neighbouring work-items load 8 values each, and share their
 * ranges and search errors through local memory.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    WORK_GROUP.
 * Assumes:    contiguous groups of 16 to 256 values, a power of two; 16-byte aligned arrays. */
#include "quantize/encode_octet.h"

__kernel __attribute__((reqd_work_group_size(WORK_GROUP, 1, 1))) void quantize(QUANTIZE_PARAMETERS)
{
    __local value_range ranges[WORK_GROUP];
    const uint group_items = (SCALE_FORMAT == SCALE_FLOAT ? (uint)problem.columns : BLOCK_COLUMNS) / 8;
    const uint item = get_local_id(0);
    const uint leader = item & -group_items;
    const ulong index = get_global_id(0) * 8UL;
    const bool is_inside = index < problem.rows * problem.columns;

    float values[8];
    load_octet(input, is_inside ? index : 0, values);
    value_range range = ranges[item] = range_of_octet(values);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint other = 1; other < group_items; other++)
        range = merge_ranges(range, ranges[item ^ other]);
    group_scale scale = plain_scale(range, &problem);

#if SEARCH
    __local uint terms[SEARCH_TERMS][WORK_GROUP];
    search_value prepared[8];
#pragma unroll
    for (int i = 0; i < 8; i++)
        prepared[i] = search_prepare(values[i], scale, range);
    for (int term = 0; term < SEARCH_TERMS; term++) {
        const search_scale candidate = search_candidate(scale, range, term, &problem);
        uint sum = 0;
#pragma unroll
        for (int i = 0; i < 8; i++)
            sum += search_term(prepared[i], candidate);
        terms[term][item] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    uint sums[SEARCH_TERMS] = {0};
    for (uint other = 0; other < group_items; other++)
#pragma unroll
        for (int term = 0; term < SEARCH_TERMS; term++)
            sums[term] += terms[term][leader + other];
    scale = search_end(scale, range, sums, group_items * 8, &problem);
#endif

    if (!is_inside)
        return;
    encode_octet(values, scale, codes, index, &problem);
    if (item == leader) {
        const ulong number = get_global_id(0) >> (31 - clz(group_items));
        flag_if_not_finite(largest_of(range), not_finite);
        store_scale(scales, zero_points, number, scale.stored, scale.zero_point, &problem);
    }
}
