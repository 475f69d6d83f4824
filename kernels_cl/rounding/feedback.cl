/* A panel of rounding with error feedback: a work-item for each LANES rows. A trial keeps its errors where the final
 * ones will go.
 * Defined by: clqi_round_lane().
 * Options:    LANES, LEVEL_KIND.
 * Assumes:    the lanes are a multiple of LANES. */
#include "rounding/grids.h"

__kernel void feedback(__global const float *factor, __global const float *weights, __global const float *sums,
                       __global const uint *run_of_line, __global const float *grids, __global float *errors,
                       __global uchar *codes, __global uchar *choices, feedback_arguments problem)
{
    const long lane = get_global_id(0) * LANES;
    if (lane >= problem.grids.lanes)
        return;
    __global const float *corner = factor + problem.first_line * (problem.factor_stride + 1);
    const long top = problem.first_line * problem.stride + lane;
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
                lane_float x = FLOATS_AT(sums + at);
                for (int k = 0; k < i; k++)
                    x = exact_fma(splat(corner[-k * problem.factor_stride - i]),
                                  FLOATS_AT(errors + top - k * problem.stride), x);
                if (!trials)
                    on = load_grid(grids, run_of_line[problem.first_line - i] * problem.grids.lanes + lane,
                                   &problem.grids);
                const grid_point point = nearest_point(x, on, &problem.grids);
                FLOATS_AT(errors + at) = exact_add(FLOATS_AT(weights + at), negated(point.value));
                if (turn == trials)
                    BYTES_AT(codes + at) = CONVERT(point.code, loose_uchars);
                else
                    cost = add_cost(cost, corner[-i * (problem.factor_stride + 1)], x, point.value);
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
