/* Quantization for CPUs where groups run down the rows: each lane is a column, so nothing is folded or transposed.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    COLUMNS_PER_ITEM.
 * Assumes:    groups that extend along the middle axis alone; an inner axis of whole vectors; no search but MX's. */
#include "quantize/vectors.h"

#define VECTORS (COLUMNS_PER_ITEM / LANES)

__kernel void quantize(QUANTIZE_PARAMETERS)
{
    const ulong width = problem.extent[2];
    const ulong column = get_global_id(0) * COLUMNS_PER_ITEM;
    const ulong band = get_global_id(1);
    const ulong first_row = band % problem.groups_along[1] * problem.group[1];
    const ulong rows = LESSER(problem.group[1], problem.extent[1] - first_row);
    const ulong first = (band / problem.groups_along[1] * problem.extent[1] + first_row) * width + column;
    const uint vectors = (uint)LESSER((width - column) / LANES, (ulong)VECTORS);

    value_range ranges[VECTORS];
    for (uint i = 0; i < vectors; i++)
        ranges[i] = (value_range){0, 0};
    for (ulong row = 0; row < rows; row++)
        for (uint i = 0; i < vectors; i++)
            ranges[i] = merge_ranges(ranges[i], range_of(load_floats(input + first + row * width + i * LANES)));

    group_scale chosen[VECTORS];
    for (uint i = 0; i < vectors; i++) {
        chosen[i] = plain_scale(ranges[i], &problem);
#if SEARCH && SCALE_FORMAT == SCALE_E8M0
        float16 values[BLOCK_COLUMNS];
        for (uint row = 0; row < rows; row++)
            values[row] = load_floats(input + first + row * width + i * LANES);
        chosen[i] = search_lanes(values, (uint)rows, chosen[i], ranges[i], &problem);
#endif
        store_scales(chosen[i], scales, zero_points, band * width + column + i * LANES, LANES, &problem);
        if (any_lane(largest_of(ranges[i]) >= F32_INFINITY))
            flag_if_not_finite(F32_INFINITY, not_finite);
    }

    for (ulong row = 0; row < rows; row++) {
        for (uint i = 0; i < vectors; i++) {
            const ulong index = first + row * width + i * LANES;
            encode_vector(input + index, chosen[i], codes + index / CODES_PER_BYTE, &problem);
        }
    }
}
