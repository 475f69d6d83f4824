/* A panel of a triangular solve: a work-item for each LANES systems.
 * Defined by: clqi_substitute_lane().
 * Options:    LANES, IS_STAGED.
 * Assumes:    the lanes are a multiple of LANES. */
#include "rounding/panel.h"

ROUNDING_KERNEL void substitute(__global const float *factor, __global float *values, substitution_arguments problem)
{
    __local float staged[STAGED_FLOATS];
    const long lane = get_global_id(0) * LANES;
    const bool goes_up = problem.direction > 0;
    const panel work = {.corner = factor + problem.first_line * (problem.factor_stride + 1),
                        .per_line = goes_up ? problem.factor_stride : -1,
                        .per_finished = goes_up ? 1 : -problem.factor_stride,
                        .lines = values + problem.first_line * problem.stride + lane,
                        .stride = problem.direction * problem.stride,
                        .staged = staged};
    stage_panel(work, (int)problem.count);
    for (int i = 0; lane < problem.lanes && i < problem.count; i++)
        finish_line(work, i, add_finished_lines(work, i, FLOATS_AT(work.lines + i * work.stride), F32_SIGN), true);
}
