/* Quantization of long groups for CPUs: a work-item reads each row or square block twice, and asks for the next one
 * while it encodes this one from cache.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    VALUES_PER_ITEM.
 * Assumes:    float scales; rectangles whose rows of codes start on a byte. */
#include "quantize/encode_quad.h"

#include "common/groups.h"

INLINE uint16 rectangle_maximum(__global const stored_float *input, rectangle group, ulong stride, side wanted)
{
    keys so_far = 0;
    for (ulong row = 0; row < group.rows; row++)
        so_far = greatest_keys_with_tail(so_far, input + group.first + row * stride, group.columns, wanted);
    return greatest_magnitude(so_far);
}

INLINE void encode_row(__global const stored_float *values, ulong count, ulong ahead, group_scale scale,
                       bool is_in_bounds, __global uchar *codes, const quantization_arguments *problem)
{
    ulong at = 0;
#if HAS_X86_BYTES
    const bool streams = problem->streams_output && (size_t)codes % 64 == 0;
    for (; is_in_bounds && at + QUAD <= count; at += QUAD) {
        uint16 words[4];
#pragma unroll
        for (int run = 0; run < 4; run++) {
            prefetch_run(values + at + run * RUN + ahead);
            words[run] = encode_run(values + at + run * RUN, scale, scale);
        }
        store_quad(values + at, words, codes + CODE_BYTES(at), streams, problem);
    }
#endif
    for (; at + LANES <= count; at += LANES)
        encode_vector(values + at, scale, codes + CODE_BYTES(at), problem);
    if (at < count) {
        uint16 stored = 0;
        for (uint i = 0; at + i < count; i++)
            stored[i] = values[at + i];
        store_some_codes(encode(widen(stored, FLOAT_TYPE), scale, problem), (uint)(count - at), codes + CODE_BYTES(at));
    }
}

__kernel void quantize(QUANTIZE_PARAMETERS)
{
    const ulong groups_per_item = GREATER(VALUES_PER_ITEM / (problem.group_rows * problem.group_columns), 1UL);
    const ulong end = LESSER(problem.group_count, (get_global_id(0) + 1) * groups_per_item);
    const ulong row_bytes = CODE_BYTES(problem.columns);
    const ulong ahead = problem.group_rows > 1
                            ? problem.group_columns
                            : GREATER(problem.group_columns, PREFETCH_DISTANCE / sizeof(stored_float));

    for (ulong number = get_global_id(0) * groups_per_item; number < end; number++) {
        const rectangle group = rectangle_of_group(number, &problem);
        value_range range = {
            0, rectangle_maximum(input, group, problem.columns, HAS_ZERO_POINTS ? POSITIVE : EITHER_SIGN)};
        if (HAS_ZERO_POINTS)
            range.negative = rectangle_maximum(input, group, problem.columns, NEGATIVE);
        flag_if_not_finite(largest_of(range).s0, not_finite);

        group_scale scale;
        if (problem.has_given_scales) {
            scale = load_scale(scales, zero_points, number * problem.scale_stride, &problem);
        } else {
            scale = plain_scale(range, &problem);
            store_scale(scales, zero_points, number, scale.stored.s0, scale.zero_point.s0, &problem);
        }
        const bool is_in_bounds = !is_out_of_bounds(range, scale).s0;
        __global uchar *group_codes =
            codes + group.first / problem.columns * row_bytes + CODE_BYTES(group.first % problem.columns);
        for (ulong row = 0; row < group.rows; row++)
            encode_row(input + group.first + row * problem.columns, group.columns, ahead, scale, is_in_bounds,
                       group_codes + row * row_bytes, &problem);
    }
    FINISH_STREAMING();
}
