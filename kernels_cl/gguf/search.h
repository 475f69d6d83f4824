/* The steps of the search for one block in each lane, and what every gguf_quantize kernel takes. A kernel scales the
 * values, weighs and fits each run, chooses the block's units, and finishes each run.
 * Defined by: reference/gguf/search.c, bit for bit. */
#include "gguf/packing.h"
#include "gguf/run_fit.h"

#define GGUF_QUANTIZE_PARAMETERS                                                  \
    __global const stored_float *restrict input, __global uchar *restrict blocks, \
        __global const float *restrict importances, __global uint *restrict out_of_range, const gguf_arguments problem

#define SCALED_EXPONENT 20
#define UNIT_TRIES 10

/* The power of two that a block's values are multiplied by. */
typedef struct scaling {
    lane_uint exponent_field; /* of the largest magnitude */
    lane_float factor, inverse;
} scaling;

/* d and m, in the tensor's units. */
typedef struct units {
    lane_float d, m;
} units;

INLINE scaling scaling_for(lane_uint largest_bits, const gguf_arguments *problem)
{
    const uint least_field = problem->scaling == SCALING_E8M0 ? SCALED_EXPONENT + 1 : 127 - 40;
    const lane_uint field = greatest(largest_bits >> 23, least_field);
    const scaling result = {field, as_lane_float((254U + SCALED_EXPONENT - field) << 23),
                            as_lane_float((field - (uint)SCALED_EXPONENT) << 23)};
    return result;
}

INLINE lane_float scaled_value(lane_float value, scaling block)
{
    const lane_float scaled = value * block.factor;
    return magnitude_of(scaled) < 1.0f ? (lane_float)0.0f : scaled;
}

/* The weights where there are no importances. */
INLINE void weigh_by_magnitude(run data, const gguf_arguments *problem)
{
    lane_float total = LEAST_EXTENT;
    for (uint i = 0; i < problem->run_values; i++)
        total += magnitude_of(data.values[i]);
    const lane_float slope = exact_divide((lane_float)(0.5f * (float)problem->run_values), total);
    for (uint i = 0; i < problem->run_values; i++)
        data.weights[i] = fused_multiply_add(magnitude_of(data.values[i]), slope, 1.0f);
}

INLINE lane_float stored_f16(lane_float scaled, scaling block)
{
    return widen(narrow(clamp_float(scaled * block.inverse, -65504, 65504), TYPE_F16), TYPE_F16);
}

INLINE lane_float nearest_multiple(lane_float exact, const gguf_arguments *problem)
{
    return nearest_integer(exact, problem->scales.least, problem->scales.greatest).level;
}

INLINE lane_float offset_for_step(fit found, lane_float step)
{
    return found.offset + (step - found.step) * found.mean_level;
}

/* What a run wants of d; or of m, once d is chosen. `d` is scaled. */
INLINE lane_float target_of(fit found, bool is_for_m, lane_float d, lane_float inverse_d, const gguf_arguments *problem)
{
    return is_for_m ? offset_for_step(found, d * nearest_multiple(found.step * inverse_d, problem)) : found.step;
}

INLINE lane_float choose_unit(__local const fit *fits, bool is_for_m, lane_float d, scaling block,
                              const gguf_arguments *problem)
{
    const lane_float inverse_d = reciprocal(d);
    lane_float extreme = 0.0f;
    for (uint i = 0; i < problem->run_count; i++) {
        const lane_float target = target_of(fits[i], is_for_m, d, inverse_d, problem);
        extreme = (HAS_MINIMUM ? target : magnitude_of(target)) > magnitude_of(extreme) ? target : extreme;
    }
    const float end = HAS_MINIMUM ? problem->scales.greatest : -problem->scales.least;
    lane_float best = 0.0f;
    lane_float least_cost = INFINITY;
    for (uint number = 0; number < UNIT_TRIES; number++) {
        const lane_float wanted = magnitude_of(extreme) * exact_divide(1.0f, end + 0.5f - 0.25f * (float)number);
        const lane_float magnitude = stored_f16(wanted + 0x1.02p-25f * block.factor, block);
        const lane_float unit = HAS_MINIMUM ? magnitude : extreme > 0.0f ? -magnitude : magnitude;
        const lane_float scaled = unit * block.factor;
        const lane_float inverse = reciprocal(scaled);
        lane_float cost = 0.0f;
        for (uint i = 0; i < problem->run_count; i++) {
            const lane_float target = target_of(fits[i], is_for_m, d, inverse_d, problem);
            const lane_float miss = fused_multiply_add(-scaled, nearest_multiple(target * inverse, problem), target);
            const lane_float curvature = is_for_m ? fits[i].offset_curvature : fits[i].step_curvature;
            cost = fused_multiply_add(curvature * miss, miss, cost);
        }
        best = cost < least_cost ? unit : best;
        least_cost = LESSER(cost, least_cost);
    }
    return best;
}

INLINE units choose_units(__local const fit *fits, scaling block, const gguf_arguments *problem)
{
    units result = {0.0f, 0.0f};
    if (LEVELS == LEVELS_FP4)
        return result;
    if (problem->scaling == SCALING_F16) {
        result.d = stored_f16(fits[0].step, block);
        result.m = -stored_f16(fits[0].offset, block);
        return result;
    }
    result.d = choose_unit(fits, false, 1.0f, block, problem);
    if (HAS_MINIMUM)
        result.m = choose_unit(fits, true, result.d * block.factor, block, problem);
    return result;
}

INLINE lane_int first_neighbour(lane_float target, lane_float unit, uint count, const gguf_arguments *problem)
{
    const lane_float first = target * reciprocal(unit) - 0.5f * (float)(count - 1);
    return nearest_integer(first, problem->scales.least, problem->scales.greatest + 1 - (int)count).code;
}

INLINE lane_int first_byte(run data, scaling block, const gguf_arguments *problem)
{
    lane_int first = as_lane_int(block.exponent_field) - 3;
    if (problem->scaling == SCALING_E4M3) {
        lane_uint largest = 0;
        for (uint i = 0; i < problem->run_values; i++)
            largest = greatest(largest, magnitude_bits(data.values[i]));
        const lane_float scale = as_lane_float(largest) * block.inverse * 0x1.555556p-3f;
        first = (scale < 0x1p-6f ? CONVERT(scale * 512.0f, lane_int) : (as_lane_int(scale) >> 20) - 8 * 120) - 2;
    }
    first = GREATER(first, (lane_int)0);
    return LESSER(first, (lane_int)(problem->scales.greatest + 1 - (int)problem->scale_tries));
}

/* Tries neighbouring values of s and t, deposits the best, and returns their grid. `d` and `m` are scaled. */
INLINE grid choose_s_and_t(run data, uint number, __local const fit *found, lane_float d, lane_float m, scaling block,
                           __local lane_uint *image, const gguf_arguments *problem)
{
    const lane_int first_s = LEVELS == LEVELS_FP4 ? first_byte(data, block, problem)
                                                  : first_neighbour(found->step, d, problem->scale_tries, problem);
    grid best = {0.0f, 0.0f};
    lane_int best_s = 0;
    lane_int best_t = 0;
    lane_float least_error = INFINITY;
    for (int i = 0; i < (int)problem->scale_tries; i++) {
        const lane_int s = first_s + i;
        const lane_float step = LEVELS == LEVELS_FP4 ? step_of_byte(as_lane_uint(s), problem->scaling) * block.factor
                                                     : d * CONVERT(s, lane_float);
        const lane_int first_t =
            HAS_MINIMUM ? first_neighbour(offset_for_step(*found, step), m, problem->minimum_tries, problem) : 0;
        for (int j = 0; j < (HAS_MINIMUM ? (int)problem->minimum_tries : 1); j++) {
            const grid tried = {step, m * CONVERT(first_t + j, lane_float)};
            const lane_float error = run_error(data, tried, problem);
            best.step = error < least_error ? tried.step : best.step;
            best.offset = error < least_error ? tried.offset : best.offset;
            best_s = error < least_error ? s : best_s;
            best_t = error < least_error ? first_t + j : best_t;
            least_error = LESSER(error, least_error);
        }
    }
    deposit_scale(image, problem->scales, number, best_s);
    if (HAS_MINIMUM)
        deposit_scale(image, problem->scales, problem->run_count + number, best_t);
    return best;
}

/* Deposits the scales and the codes of run `number`. */
INLINE void finish_run(run data, uint number, __local const fit *found, units chosen, scaling block,
                       __local lane_uint *image, const gguf_arguments *problem)
{
    const lane_float d = chosen.d * block.factor;
    const lane_float m = chosen.m * block.factor;
    grid best = {d, -m};
    if (problem->scaling != SCALING_F16)
        best = choose_s_and_t(data, number, found, d, m, block, image, problem);
    const lane_float inverse_step = inverse_step_of(best);
    for (uint i = 0; i < problem->run_values; i++)
        deposit_integer(image, problem->codes, number * problem->run_values + i,
                        nearest(raised_value(data, i, best) * inverse_step, problem).code);
}
