/* A permuted or transposed copy in f32: a work-item takes a square of PATCH x PATCH.
 * Defined by: clqi_gathering_element().
 * Options:    PATCH. */
#include "rounding/typed_lines.h"

INLINE __global float *target_line(__global float *target, __global const uint *line_map, long line,
                                   const gathering_arguments *problem)
{
    return target + index_in(problem->target, problem->maps_lines && problem->scatters ? line_map[line] : line, 0);
}

#if PATCH > 1
/* Reading along the source's lines touches each cache line once, however its stride falls into the cache's sets. */
INLINE bool transpose_whole_patch(__global const void *source, __global const uint *line_map, __global float *target,
                                  long first_line, long first_lane, const gathering_arguments *problem)
{
    if (!problem->transposes || problem->is_symmetric || problem->is_upper || problem->maps_lanes ||
        (problem->maps_lines && !problem->scatters) || first_line + PATCH > problem->lines ||
        first_lane + PATCH > problem->source_lanes)
        return false;
    float patch[PATCH][PATCH];
    for (int j = 0; j < PATCH; j++)
        for (int i = 0; i < PATCH; i++)
            patch[j][i] =
                load_widened(source, index_in(problem->source, first_lane + j, first_line + i), problem->type);
    for (int i = 0; i < PATCH; i++) {
        __global float *written = target_line(target, line_map, first_line + i, problem) + first_lane;
        for (int j = 0; j < PATCH; j++)
            written[j] = patch[j][i];
    }
    return true;
}
#endif

ROUNDING_KERNEL void gather(__global const void *source, __global const uint *line_map, __global const uint *lane_map,
                            __global float *target, gathering_arguments problem)
{
    const long across = (problem.lanes + PATCH - 1) / PATCH;
    const long first_line = get_global_id(0) / across * PATCH;
    const long first_lane = get_global_id(0) % across * PATCH;
#if PATCH > 1
    if (transpose_whole_patch(source, line_map, target, first_line, first_lane, &problem))
        return;
#endif
    const long end_lane = LESSER(first_lane + PATCH, problem.lanes);
    for (long line = first_line; line < LESSER(first_line + PATCH, problem.lines); line++) {
        __global float *written = target_line(target, line_map, line, &problem);
        const long i = problem.maps_lines && !problem.scatters ? line_map[line] : line;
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
