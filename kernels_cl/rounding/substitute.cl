/* A panel of a triangular solve: a work-item for each LANES systems.
 * Defined by: clqi_substitute_lane().
 * Options:    LANES.
 * Assumes:    the lanes are a multiple of LANES. */
#include "rounding/lines.h"

__kernel void substitute(__global const float *factor, __global float *values, substitution_arguments problem)
{
    const long lane = get_global_id(0) * LANES;
    if (lane >= problem.lanes)
        return;
    __global const float *corner = factor + problem.first_line * (problem.factor_stride + 1);
    const long per_line = problem.direction > 0 ? problem.factor_stride : -1;
    const long per_solved = problem.direction > 0 ? 1 : -problem.factor_stride;
    __global float *first = values + problem.first_line * problem.stride + lane;
    const long stride = problem.direction * problem.stride;
    for (int i = 1; i < problem.count; i++) {
        lane_float sum = FLOATS_AT(first + i * stride);
        for (int k = 0; k < i; k++)
            sum = exact_fma(negated(corner[i * per_line + k * per_solved]), FLOATS_AT(first + k * stride), sum);
        FLOATS_AT(first + i * stride) = sum;
    }
}
