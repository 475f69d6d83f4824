/* A weighted sum of two matrices, in f32: a work-item takes SPAN lanes of one line.
 * Defined by: clqi_combination_element().
 * Options:    LANES, SPAN.
 * Assumes:    the lanes are a multiple of LANES. */
#include "rounding/typed_lines.h"

ROUNDING_KERNEL void combine(__global const void *left, __global const void *right, __global const void *line_factors,
                             __global float *target, __global uint *not_finite, combination_arguments problem)
{
    const long spans = (problem.lanes + SPAN - 1) / SPAN;
    const long line = get_global_id(0) / spans;
    const long first = get_global_id(0) % spans * SPAN;
    if (line >= problem.lines)
        return;
    lane_float factor = 1.0f;
    if (problem.line_factor_type) {
        const long at = problem.first_line_factor + line;
        const uint bits = problem.line_factor_type == TYPE_F32 ? ((__global const uint *)line_factors)[at]
                                                               : ((__global const ushort *)line_factors)[at];
        factor = widen(bits, problem.line_factor_type);
    }
    lane_uint largest = 0;
    for (long lane = first; lane < LESSER(first + SPAN, problem.lanes); lane += LANES) {
        lane_float value = load_widened(left, index_in(problem.left, line, lane), problem.left_type);
        value = exact_multiply(problem.left_factor, value);
        if (problem.right_type) {
            const lane_float other = load_widened(right, index_in(problem.right, line, lane), problem.right_type);
            value = exact_add(value, exact_multiply(problem.right_factor, other));
        }
        value = exact_multiply(value, factor);
        largest = greatest(largest, magnitude_bits(value));
        FLOATS_AT(target + index_in(problem.target, line, lane)) = value;
    }
#if LANES == 16
    if (any(largest >= F32_INFINITY))
#else
    if (largest >= F32_INFINITY)
#endif
        atomic_or(not_finite, 1U);
}
