/* A permuted or transposed copy in f32: a work-item takes a square of PATCH x PATCH.
 * Defined by: clqi_gathering_element().
 * Options:    PATCH. */
#include "rounding/typed_lines.h"

__kernel void gather(__global const void *source, __global const uint *line_map, __global const uint *lane_map,
                     __global float *target, gathering_arguments problem)
{
    const long across = (problem.lanes + PATCH - 1) / PATCH;
    const long first_line = get_global_id(0) / across * PATCH;
    const long first_lane = get_global_id(0) % across * PATCH;
    const long end_lane = LESSER(first_lane + PATCH, problem.lanes);
    for (long line = first_line; line < LESSER(first_line + PATCH, problem.lines); line++) {
        __global float *written = target + index_in(problem.target, line, 0);
        const long i = problem.maps_lines ? line_map[line] : line;
        long lane = first_lane;
        for (; problem.is_upper && lane < LESSER(end_lane, line); lane++)
            written[lane] = 0.0f;
        for (; lane < LESSER(end_lane, problem.source_lanes); lane++) {
            const long j = problem.maps_lanes ? lane_map[lane] : lane;
            const bool swaps = problem.is_symmetric ? i > j : problem.transposes;
            const float value =
                load_widened(source, index_in(problem.source, swaps ? j : i, swaps ? i : j), problem.type);
            written[lane] = problem.is_symmetric && line == lane ? exact_add(value, problem.diagonal) : value;
        }
        for (; lane < end_lane; lane++)
            written[lane] = 0.0f;
    }
}
