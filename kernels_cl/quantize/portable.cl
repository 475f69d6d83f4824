/* Quantization of any shape and grouping: a work-item for each scale, then one for each eight codes.
 * Defined by: reference/quantize.c, bit for bit. */
#define SEARCH_SUM ulong
#include "quantize/encode_any_octet.h"

__kernel void choose_scales(QUANTIZE_PARAMETERS)
{
    const ulong number = get_global_id(0);
    if (number >= problem.groups_along[0] * problem.groups_along[1] * problem.groups_along[2])
        return;
    const box group = box_of_group(number, &problem);
    value_range range = {0, 0};
    FOR_EACH_INDEX(index, group, problem)
    range = merge_ranges(range, range_of(widen(input[index], FLOAT_TYPE)));
    flag_if_not_finite(largest_of(range), not_finite);
    if (problem.has_given_scales)
        return;

    group_scale scale = plain_scale(range, &problem);
#if SEARCH
    ulong sums[SEARCH_TERMS];
    for (int term = 0; term < SEARCH_TERMS; term++) {
        const search_scale candidate = search_candidate(scale, range, term, &problem);
        ulong sum = 0;
        FOR_EACH_INDEX(index, group, problem)
        sum += search_term(search_prepare(widen(input[index], FLOAT_TYPE), scale, range), candidate);
        /* A constant index keeps the sums in registers. */
#pragma unroll
        for (int slot = 0; slot < SEARCH_TERMS; slot++)
            sums[slot] = slot >= term ? sum : sums[slot];
    }
    scale = search_end(scale, range, sums, group.extent[0] * group.extent[1] * group.extent[2], &problem);
#endif
    store_scale(scales, zero_points, number, scale.stored, scale.zero_point, &problem);
}

__kernel void encode_bytes(QUANTIZE_PARAMETERS)
{
    encode_any_octet(get_global_id(0), input, codes, scales, zero_points, &problem);
}
