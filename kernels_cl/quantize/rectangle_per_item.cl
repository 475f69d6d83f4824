/* Quantization of long groups for CPUs: a work-item reads each group twice, and asks for the next one while it encodes
 * this one from cache. Square blocks go in strips of several, since memory is slow to give their short rows.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    VALUES_PER_ITEM.
 * Assumes:    float scales; rectangles whose rows of codes start on a byte. */
#define SEARCH_SUM ulong
#include "quantize/encode_quad.h"
#include "quantize/search_long.h"

#define STRIP_GROUPS 8

/* Groups side by side, of which the last may be narrower. */
typedef struct strip {
    rectangle whole;
    ulong group_columns;
    uint groups;
    ulong ahead; /* from a value to its like in the next strip */
} strip;

INLINE strip strip_from(ulong number, ulong end, const quantization_arguments *problem)
{
    strip work = {rectangle_of_group(number, problem), problem->group_columns, 1,
                  GREATER(problem->group_columns, PREFETCH_DISTANCE / sizeof(stored_float))};
    if (problem->group_rows > 1) {
        const ulong column = work.whole.first % problem->columns;
        const ulong left = LESSER(problem->groups_across - column / problem->group_columns, end - number);
        work.groups = (uint)LESSER(left, (ulong)STRIP_GROUPS);
        work.whole.columns = LESSER(work.groups * problem->group_columns, problem->columns - column);
        work.ahead = rectangle_of_group(number + work.groups, problem).first - work.whole.first;
    }
    return work;
}

INLINE rectangle group_of_strip(strip work, uint group)
{
    const ulong column = group * work.group_columns;
    return (rectangle){work.whole.first + column, work.whole.rows,
                       LESSER(work.group_columns, work.whole.columns - column)};
}

INLINE void find_strip_keys(__global const stored_float *input, strip work, ulong stride, keys *negative,
                            keys *positive)
{
    for (uint i = 0; i < work.groups; i++)
        negative[i] = positive[i] = 0;
    for (ulong row = 0; row < work.whole.rows; row++) {
        for (uint i = 0; i < work.groups; i++) {
            const rectangle group = group_of_strip(work, i);
            __global const stored_float *values = input + group.first + row * stride;
            positive[i] =
                greatest_keys_with_tail(positive[i], values, group.columns, KEEPS_SIDES ? POSITIVE : EITHER_SIGN);
            if (KEEPS_SIDES)
                negative[i] = greatest_keys_with_tail(negative[i], values, group.columns, NEGATIVE);
        }
    }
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
        const uint rest = (uint)(count - at);
        store_some_codes(encode(load_some_floats(values + at, rest), scale, problem), rest, codes + CODE_BYTES(at));
    }
}

SINGLE_ITEM_KERNEL void quantize(QUANTIZE_PARAMETERS)
{
    const ulong groups_per_item = GREATER(VALUES_PER_ITEM / (problem.group_rows * problem.group_columns), 1UL);
    const ulong end = LESSER(problem.group_count, (get_global_id(0) + 1) * groups_per_item);
    const ulong row_bytes = CODE_BYTES(problem.columns);
    keys negative[STRIP_GROUPS], positive[STRIP_GROUPS];
    group_scale chosen[STRIP_GROUPS];

    for (ulong number = get_global_id(0) * groups_per_item; number < end;) {
        const strip work = strip_from(number, end, &problem);
        find_strip_keys(input, work, problem.columns, negative, positive);
        bool is_in_bounds = true;
        for (uint i = 0; i < work.groups; i++, number++) {
            const value_range range = {KEEPS_SIDES ? greatest_magnitude(negative[i]) : 0U,
                                       greatest_magnitude(positive[i])};
            flag_if_not_finite(largest_of(range).s0, not_finite);
            if (problem.has_given_scales) {
                chosen[i] = load_scale(scales, zero_points, number * problem.scale_stride, &problem);
            } else {
                chosen[i] = plain_scale(range, &problem);
#if SEARCH
                chosen[i] = search_rectangle(input, group_of_strip(work, i), chosen[i], range, &problem);
#endif
                store_scale(scales, zero_points, number, chosen[i].stored.s0, chosen[i].zero_point.s0, &problem);
            }
            is_in_bounds &= !is_out_of_bounds(range, chosen[i]).s0;
        }

        __global uchar *strip_codes =
            codes + work.whole.first / problem.columns * row_bytes + CODE_BYTES(work.whole.first % problem.columns);
        for (ulong row = 0; row < work.whole.rows; row++) {
            for (uint i = 0; i < work.groups; i++) {
                const rectangle group = group_of_strip(work, i);
                encode_row(input + group.first + row * problem.columns, group.columns, work.ahead, chosen[i],
                           is_in_bounds, strip_codes + row * row_bytes + CODE_BYTES(i * work.group_columns), &problem);
            }
        }
    }
    FINISH_STREAMING();
}
