/* Quantization of any shape and grouping: a work-item for each scale, then one for each eight codes.
 * Defined by: reference/quantize.c, bit for bit. */
#define SEARCH_SUM ulong
#include "common/groups.h"
#include "quantize/contract.h"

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

__kernel void encode_octets(QUANTIZE_PARAMETERS)
{
    const ulong octets = (problem.code_columns + 7) / 8;
    const ulong row = get_global_id(0) / octets, column = get_global_id(0) % octets * 8;
    const ulong index = row * problem.code_columns + column;
    if (index >= problem.extent[0] * problem.extent[1] * problem.extent[2])
        return;
    const uint count = (uint)LESSER(problem.code_columns - column, 8UL);
    ulong stream = 0;
    for (uint i = 0; i < count; i++) {
        const group_scale scale = load_scale(scales, zero_points, group_of_index(index + i, &problem), &problem);
        stream |= (ulong)encode(widen(input[index + i], FLOAT_TYPE), scale, &problem) << i * CODE_BITS;
    }
    for (uint i = 0; i < CODE_BYTES(count); i++)
        codes[row * CODE_BYTES(problem.code_columns) + CODE_BYTES(column) + i] = (uchar)(stream >> 8 * i);
}
