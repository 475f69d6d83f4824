/* A panel of rounding with error feedback: a work-item for each LANES rows.
 * Defined by: clqi_round_lane().
 * Options:    LANES, LEVEL_KIND, IS_STAGED.
 * Assumes:    the lanes are a multiple of LANES. */
#include "rounding/grids.h"
#include "rounding/panel.h"

ROUNDING_KERNEL void feedback(__global const float *factor, __global const float *weights, __global const float *sums,
                              __global const uint *run_of_line, __global const float *grids, __global float *errors,
                              __global uchar *codes, __global uchar *choices, feedback_arguments problem)
{
    __local float staged[STAGED_FLOATS];
    const long lane = get_global_id(0) * LANES, top = problem.first_line * problem.stride + lane;
    const panel work = {.corner = factor + problem.first_line * (problem.factor_stride + 1),
                        .per_line = -1,
                        .per_finished = -problem.factor_stride,
                        .lines = errors + top,
                        .stride = -problem.stride,
                        .staged = staged};
    stage_panel(work, (int)problem.count);
    if (lane >= problem.grids.lanes)
        return;
    const long per_candidate = problem.grids.runs * problem.grids.lanes;
    const int trials = problem.grids.candidates > 1 ? (int)problem.grids.candidates : 0;

    for (int first = 0; first < problem.count; first += (int)problem.run_lines) {
        const long run_at = run_of_line[problem.first_line - first] * problem.grids.lanes + lane;
        grid best = load_grid(grids, run_at, &problem.grids);
        lane_uint choice = 0U, least_cost = F32_INFINITY;
        for (int turn = 0; turn <= trials; turn++) {
            grid on = turn < trials ? load_grid(grids, turn * per_candidate + run_at, &problem.grids) : best;
            lane_float cost = 0.0f;
            for (int i = first; i < first + problem.run_lines; i++) {
                const long at = top - i * problem.stride;
                const lane_float x = add_finished_lines(work, i, FLOATS_AT(sums + at), 0);
                if (!trials)
                    on = load_grid(grids, run_of_line[problem.first_line - i] * problem.grids.lanes + lane,
                                   &problem.grids);
                const grid_point point = nearest_point(x, on, &problem.grids);
                finish_line(work, i, exact_add(FLOATS_AT(weights + at), negated(point.value)), turn == trials);
                if (turn == trials)
                    BYTES_AT(codes + at) = CONVERT(point.code, loose_uchars);
                else
                    cost = add_cost(cost, coefficient(work, i, i), x, point.value);
            }
            if (turn == trials)
                break;
            /* Costs are never negative, so their bits order as they do, with NaN last. */
            const lane_uint bits = magnitude_bits(cost);
            best.step = bits < least_cost ? on.step : best.step;
            best.offset = bits < least_cost ? on.offset : best.offset;
            choice = bits < least_cost ? (lane_uint)turn : choice;
            least_cost = least(bits, least_cost);
        }
        if (trials)
            BYTES_AT(choices + run_at) = CONVERT(choice, loose_uchars);
    }
}
