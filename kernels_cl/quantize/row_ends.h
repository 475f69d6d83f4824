/* For CPUs: the short groups that end ragged rows. A work-item takes 16 rows, one in each lane. */
#include "quantize/search_lanes.h"

/* Lanes past the last row repeat it. */
INLINE float16 load_column(__global const stored_float *top, uint rows, ulong stride)
{
    uint16 stored = 0;
#pragma unroll
    for (uint row = 0; row < LANES; row++)
        stored[row] = top[LESSER(row, rows - 1) * stride];
    return widen(stored, FLOAT_TYPE);
}

INLINE void quantize_row_ends(QUANTIZE_ARRAYS, ulong first_row, __local search_value *prepared,
                              const quantization_arguments *problem)
{
    const uint rows = (uint)LESSER(problem->rows - first_row, (ulong)LANES);
    const uint count = (uint)(problem->columns % problem->group_columns);
    __global const stored_float *values = input + (first_row + 1) * problem->columns - count;

    value_range range = {0, 0};
#pragma nounroll
    for (uint i = 0; i < count; i++)
        range = merge_ranges(range, range_of(load_column(values + i, rows, problem->columns)));
    if (any_lane(largest_of(range) >= F32_INFINITY))
        flag_if_not_finite(F32_INFINITY, not_finite);
    group_scale scale = plain_scale(range, problem);
#if SEARCH
#pragma nounroll
    for (uint i = 0; i < count; i++)
        prepared[i] = search_prepare(load_column(values + i, rows, problem->columns), scale, range);
    scale = search_lanes(prepared, count, scale, range, problem);
#endif
#pragma nounroll
    for (uint row = 0; row < rows; row++) {
        store_scale(scales, zero_points, (first_row + row + 1) * problem->groups_across - 1, scale.stored[row],
                    scale.zero_point[row], problem);
        const group_scale own = {scale.stored[row], scale.step[row], scale.inverse[row], scale.zero_point[row]};
        __global uchar *target = codes + (first_row + row + 1) * CODE_BYTES(problem->columns) - CODE_BYTES(count);
#pragma nounroll
        for (uint at = 0; at < count; at += LANES) {
            const uint some = LESSER(count - at, (uint)LANES);
            store_some_codes(encode(load_some_floats(values + row * problem->columns + at, some), own, problem), some,
                             target + CODE_BYTES(at));
        }
    }
}
