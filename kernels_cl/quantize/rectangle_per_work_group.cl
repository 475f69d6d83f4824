/* Quantization of long groups for GPUs: a work-group reads a row or a square block twice, the second time from cache.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    WORK_GROUP.
 * Assumes:    float scales and no search; rectangles of under 2^32 values, whole octets wide; 16-byte aligned arrays.
 */
#include "common/groups.h"
#include "quantize/encode_octet.h"

INLINE ulong index_of_octet(uint octet, rectangle group, const quantization_arguments *problem)
{
    const uint across = (uint)group.columns / 8;
    const uint row = group.rows == 1 ? 0 : octet / across;
    return group.first + row * problem->columns + (octet - row * across) * 8;
}

__kernel __attribute__((reqd_work_group_size(WORK_GROUP, 1, 1))) void quantize(QUANTIZE_PARAMETERS)
{
    __local uint2 shared[WORK_GROUP];
    const ulong number = get_group_id(0);
    const rectangle group = rectangle_of_group(number, &problem);
    const uint octets = (uint)(group.rows * group.columns / 8);
    float values[8];

    value_range range = {0, 0};
    for (uint octet = get_local_id(0); octet < octets; octet += WORK_GROUP) {
        load_octet(input, index_of_octet(octet, group, &problem), values);
        range = merge_ranges(range, range_of_octet(values));
    }
    const uint2 merged = work_group_greatest((uint2)(range.negative, range.positive), shared);
    range = (value_range){merged.x, merged.y};

    const group_scale scale = problem.has_given_scales
                                  ? load_scale(scales, zero_points, number * problem.scale_stride, &problem)
                                  : plain_scale(range, &problem);
    for (uint octet = get_local_id(0); octet < octets; octet += WORK_GROUP) {
        const ulong index = index_of_octet(octet, group, &problem);
        load_octet(input, index, values);
        encode_octet(values, scale, codes, index, &problem);
    }
    if (get_local_id(0) == 0) {
        flag_if_not_finite(largest_of(range), not_finite);
        if (!problem.has_given_scales)
            store_scale(scales, zero_points, number, scale.stored, scale.zero_point, &problem);
    }
}
