/* Fitting a grid to one run in each lane. The run's values and weights are in local memory.
 * Defined by: reference/gguf/run_fit.c, bit for bit. */
#include "gguf/nearest.h"

#define LEAST_EXTENT 256.0f

typedef struct run {
    __local const lane_float *values;
    __local lane_float *weights;
} run;

typedef struct fit {
    lane_float step, offset, mean_level, step_curvature, offset_curvature;
} fit;

typedef struct trial {
    lane_float inverse_step, bias;
} trial;

typedef struct sums {
    lane_float level, level_squared, miss, miss_level, miss_squared;
} sums;

INLINE lane_float reciprocal(lane_float x)
{
    return exact_divide((lane_float)1.0f, x);
}

INLINE sums sum_run(run data, trial tried, const gguf_arguments *problem)
{
    sums sum = {0.0f, 0.0f, 0.0f, 0.0f, 0.0f};
    for (uint i = 0; i < problem->run_values; i++) {
        const lane_float exact = HAS_MINIMUM ? fused_multiply_add(data.values[i], tried.inverse_step, tried.bias)
                                             : data.values[i] * tried.inverse_step;
        const lane_float level = nearest(exact, problem).level;
        const lane_float miss = exact - level;
        const lane_float weighted_level = data.weights[i] * level;
        const lane_float weighted_miss = data.weights[i] * miss;
        sum.level += weighted_level;
        sum.miss += weighted_miss;
        sum.level_squared = fused_multiply_add(weighted_level, level, sum.level_squared);
        sum.miss_level = fused_multiply_add(weighted_miss, level, sum.miss_level);
        sum.miss_squared = fused_multiply_add(weighted_miss, miss, sum.miss_squared);
    }
    return sum;
}

INLINE fit refit(run data, trial tried, lane_float total_weight, lane_float *error, const gguf_arguments *problem)
{
    const sums sum = sum_run(data, tried, problem);
    const lane_float level_squared = sum.level_squared + (sum.level_squared + total_weight) * 0x1p-18f;
    const lane_float step = reciprocal(tried.inverse_step);
    fit result = {0.0f, 0.0f, 0.0f, level_squared, total_weight};
    lane_float miss_level = sum.miss_level;
    lane_float miss_squared = sum.miss_squared;
    if (HAS_MINIMUM) {
        result.mean_level = sum.level * reciprocal(total_weight);
        result.step_curvature = level_squared - result.mean_level * sum.level;
        lane_float shift =
            exact_divide(level_squared * sum.miss - sum.level * sum.miss_level, result.step_curvature * total_weight);
        shift = clamp_float(shift, -1, 1);
        if (problem->scaling == SCALING_TWO_LEVEL)
            shift = shift > tried.bias ? tried.bias : shift;
        result.offset = (tried.bias - shift) * step;
        miss_level -= shift * sum.level;
        miss_squared -= shift * (2.0f * sum.miss - shift * total_weight);
    }
    const lane_float stretch = clamp_float(exact_divide(miss_level, level_squared), -0.25f, 0.25f);
    result.step = step + stretch * step;
    *error = (miss_squared - stretch * (2.0f * miss_level - stretch * level_squared)) * (step * step);
    return result;
}

/* `inverse_extent` and `middle` describe the run's range. */
INLINE trial trial_at(uint number, lane_float inverse_extent, lane_float middle, const gguf_arguments *problem)
{
    const float reach = problem->first_reach + (float)number * problem->reach_stride;
    const float middle_level = 0.5f * (float)problem->codes.greatest + 0.125f * ((float)(number * 3 % 8) - 3.5f);
    const lane_float inverse_step = (LEVELS == LEVELS_IQ4 && number % 2 ? reach * -0x1.C4p-1f : reach) * inverse_extent;
    const trial result = {inverse_step, middle_level - middle * inverse_step};
    return result;
}

INLINE fit fit_run(run data, const gguf_arguments *problem)
{
    lane_float lowest = problem->scaling == SCALING_TWO_LEVEL ? (lane_float)0.0f : data.values[0];
    lane_float highest = data.values[0];
    lane_float total_weight = 0.0f;
    for (uint i = 0; i < problem->run_values; i++) {
        lowest = LESSER(data.values[i], lowest);
        highest = GREATER(data.values[i], highest);
        total_weight += data.weights[i];
    }
    const lane_float width = HAS_MINIMUM ? highest - lowest : GREATER(highest, -lowest);
    const lane_float extent = GREATER(width, (lane_float)LEAST_EXTENT);
    const lane_float inverse_extent = reciprocal(HAS_MINIMUM ? extent : highest > -lowest ? -extent : extent);
    const lane_float middle = 0.5f * (lowest + highest);

    fit best = {0.0f, 0.0f, 0.0f, 0.0f, 0.0f};
    lane_float least_error = INFINITY;
    for (uint number = 0; number < problem->trials + problem->refinements; number++) {
        trial tried = trial_at(number, inverse_extent, middle, problem);
        if (number >= problem->trials) {
            tried.inverse_step = reciprocal(best.step);
            tried.bias = best.offset * tried.inverse_step;
        }
        lane_float error;
        const fit found = refit(data, tried, total_weight, &error, problem);
        best.step = error < least_error ? found.step : best.step;
        best.offset = error < least_error ? found.offset : best.offset;
        best.mean_level = error < least_error ? found.mean_level : best.mean_level;
        best.step_curvature = error < least_error ? found.step_curvature : best.step_curvature;
        least_error = LESSER(error, least_error);
    }
    best.offset_curvature = total_weight;
    return best;
}

INLINE lane_float inverse_step_of(grid chosen)
{
    return chosen.step == 0.0f ? (lane_float)0.0f : reciprocal(chosen.step);
}

INLINE lane_float raised_value(run data, uint i, grid chosen)
{
    return HAS_MINIMUM ? data.values[i] + chosen.offset : data.values[i];
}

INLINE lane_float run_error(run data, grid tried, const gguf_arguments *problem)
{
    const lane_float inverse_step = inverse_step_of(tried);
    lane_float error = 0.0f;
    for (uint i = 0; i < problem->run_values; i++) {
        const lane_float value = raised_value(data, i, tried);
        const lane_float miss = fused_multiply_add(-tried.step, nearest(value * inverse_step, problem).level, value);
        error = fused_multiply_add(data.weights[i] * miss, miss, error);
    }
    return error;
}
