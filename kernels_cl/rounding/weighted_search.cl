/* The weighted error of each candidate grid: a work-item takes LANES rows of one run, and TOGETHER of its candidates.
 * Defined by: clqi_candidate_error().
 * Options:    LANES, LEVEL_KIND, TOGETHER.
 * Assumes:    the lanes are a multiple of LANES. */
#include "rounding/grids.h"

ROUNDING_KERNEL void weighted_search(__global const float *values, __global const uint *line_of_column,
                                     __global const float *column_weights, __global const float *grids,
                                     __global float *costs, search_arguments problem)
{
    const long parts = (problem.grids.candidates + TOGETHER - 1) / TOGETHER;
    const long across = problem.grids.lanes / LANES;
    const long lane = get_global_id(0) % across * LANES;
    const long first_candidate = get_global_id(0) / across % parts * TOGETHER;
    const long run = get_global_id(0) / across / parts;
    if (run >= problem.grids.runs)
        return;
    const long first = run * problem.run_columns;
    const long end = LESSER(first + problem.run_columns, problem.columns);
    for (long candidate = first_candidate; candidate < LESSER(first_candidate + TOGETHER, problem.grids.candidates);
         candidate++) {
        const long index = (candidate * problem.grids.runs + run) * problem.grids.lanes + lane;
        const grid on = load_grid(grids, index, &problem.grids);
        lane_float cost = 0.0f;
        for (long column = first; column < end; column++) {
            const lane_float x = FLOATS_AT(values + line_of_column[column] * problem.stride + lane);
            cost = add_cost(cost, column_weights[column], x, nearest_point(x, on, &problem.grids).value);
        }
        FLOATS_AT(costs + index) = cost;
    }
}
