#include "reference/gguf/search.h"

#include <math.h>

#include "reference/floats.h"
#include "reference/gguf/run_fit.h"

enum {
    UNIT_TRIES = 10,
    /* No f16 or E4M3 scale can show smaller values, and no f32 can scale E8M0's any further. */
    LEAST_EXPONENT = -40,
    LEAST_E8M0_EXPONENT = CLQI_GGUF_SCALED_EXPONENT - 126,
};

typedef struct search {
    const clqi_gguf_type *type;
    uint32_t run_count;
    int exponent; /* of the largest magnitude */
    float factor; /* the power of two that the values are scaled by */
    clqi_gguf_run runs[CLQI_GGUF_MAX_RUNS];
    clqi_gguf_fit fits[CLQI_GGUF_MAX_RUNS];
    clqi_gguf_block block;
} search;

static float clamp(float value, float least, float greatest)
{
    return value < least ? least : value > greatest ? greatest : value;
}

static bool load_scaled(search *state, const void *values, clq_dtype dtype)
{
    const clqi_gguf_type *type = state->type;
    float largest = ldexpf(1, type->scaling == CLQI_GGUF_E8M0 ? LEAST_E8M0_EXPONENT : LEAST_EXPONENT);
    for (uint32_t i = 0; i < type->info.block_values; i++) {
        const float magnitude = fabsf(clqi_load_float(values, dtype, i));
        if (!(magnitude <= clqi_gguf_largest_value(type)))
            return false;
        largest = magnitude > largest ? magnitude : largest;
    }
    state->exponent = ilogbf(largest);
    state->factor = ldexpf(1, CLQI_GGUF_SCALED_EXPONENT - state->exponent);
    for (uint32_t i = 0; i < type->info.block_values; i++) {
        const float scaled = clqi_load_float(values, dtype, i) * state->factor;
        state->runs[i / type->run_values].values[i % type->run_values] = fabsf(scaled) < 1 ? 0 : scaled;
    }
    return true;
}

/* Without importances, larger values count for more: a model suffers more from their errors. */
static void weigh_run(uint32_t count, const float *importances, clqi_gguf_run *run)
{
    if (importances) {
        memcpy(run->weights, importances, count * sizeof *importances);
        return;
    }
    float total = CLQI_GGUF_LEAST_EXTENT;
    for (uint32_t i = 0; i < count; i++)
        total += fabsf(run->values[i]);
    const float slope = 0.5F * (float)count / total;
    for (uint32_t i = 0; i < count; i++)
        run->weights[i] = fmaf(fabsf(run->values[i]), slope, 1);
}

/* From the scaled values' units to the nearest f16 in the tensor's. */
static float stored_f16(const search *state, float scaled)
{
    return clqi_round_to_dtype(clamp(scaled / state->factor, -65504, 65504), CLQ_F16);
}

static clqi_gguf_grid scaled_grid(const search *state, uint32_t run)
{
    const clqi_gguf_grid grid = clqi_gguf_grid_of_run(state->type, &state->block, run);
    return (clqi_gguf_grid){grid.step * state->factor, grid.offset * state->factor};
}

static float nearest_multiple(const clqi_gguf_integers *range, float exact)
{
    return rintf(clamp(exact, (float)range->least, (float)range->greatest));
}

/* Chooses d or m: the f16 whose multiples come closest to the runs' targets. */
static float choose_unit(const search *state, const float *targets, const float *curvatures)
{
    const clqi_gguf_integers *range = &state->type->scales;
    float extreme = 0;
    for (uint32_t run = 0; run < state->run_count; run++)
        if (range->least < 0 ? fabsf(targets[run]) > fabsf(extreme) : targets[run] > extreme)
            extreme = targets[run];
    const float end = (float)(range->least < 0 ? -range->least : range->greatest);
    float best = 0;
    float least_cost = INFINITY;
    for (uint32_t number = 0; number < UNIT_TRIES; number++) {
        /* A subnormal f16 is coarse, so it is rounded up: then it is never 0, and the extreme stays within reach. */
        const float wanted = fabsf(extreme) * (1 / (end + 0.5F - 0.25F * (float)number));
        const float magnitude = stored_f16(state, wanted + 0x1.02p-25F * state->factor);
        const float unit = range->least < 0 && extreme > 0 ? -magnitude : magnitude;
        const float scaled = unit * state->factor;
        float cost = 0;
        for (uint32_t run = 0; run < state->run_count; run++) {
            const float miss = fmaf(-scaled, nearest_multiple(range, targets[run] * (1 / scaled)), targets[run]);
            cost = fmaf(curvatures[run] * miss, miss, cost);
        }
        if (cost < least_cost) {
            least_cost = cost;
            best = unit;
        }
    }
    return best;
}

/* The best offset for a run whose step is not the fitted one. */
static float offset_for_step(const clqi_gguf_fit *fit, float step)
{
    return fit->grid.offset + (step - fit->grid.step) * fit->mean_level;
}

static void choose_d_and_m(search *state)
{
    float targets[CLQI_GGUF_MAX_RUNS];
    float curvatures[CLQI_GGUF_MAX_RUNS];
    for (uint32_t run = 0; run < state->run_count; run++) {
        targets[run] = state->fits[run].grid.step;
        curvatures[run] = state->fits[run].step_curvature;
    }
    state->block.d = choose_unit(state, targets, curvatures);
    if (!state->type->has_minimum)
        return;
    const float d = state->block.d * state->factor;
    for (uint32_t run = 0; run < state->run_count; run++) {
        const clqi_gguf_fit *fit = &state->fits[run];
        targets[run] = offset_for_step(fit, d * nearest_multiple(&state->type->scales, fit->grid.step * (1 / d)));
        curvatures[run] = fit->offset_curvature;
    }
    state->block.m = choose_unit(state, targets, curvatures);
}

/* The first of the `count` integers in range that are nearest to target / unit. */
static int32_t first_neighbour(const search *state, float target, float unit, uint32_t count)
{
    const clqi_gguf_integers *range = &state->type->scales;
    const float first = target * (1 / (unit * state->factor)) - 0.5F * (float)(count - 1);
    return (int32_t)rintf(clamp(first, (float)range->least, (float)(range->greatest + 1 - (int32_t)count)));
}

/* For FP4, the byte just below the last one that would clip the run's largest magnitude, or two below for E4M3. */
static int32_t first_byte(const search *state, uint32_t run)
{
    const clqi_gguf_type *type = state->type;
    int32_t first = state->exponent + 124;
    if (type->scaling == CLQI_GGUF_E4M3) {
        float largest = 0;
        for (uint32_t i = 0; i < type->run_values; i++)
            largest = fmaxf(largest, fabsf(state->runs[run].values[i]));
        const float scale = largest / state->factor * (1.0F / 6);
        const int exponent = ilogbf(fmaxf(scale, 0x1p-6F));
        first = 8 * (exponent + 6) + (int32_t)ldexpf(scale, 3 - exponent) - 2;
    }
    const int32_t last_first = type->scales.greatest + 1 - (int32_t)type->effort.scale_tries;
    return first < 0 ? 0 : first > last_first ? last_first : first;
}

/* Tries neighbouring values of s and t against the run's values. */
static void choose_s_and_t(search *state, uint32_t run)
{
    const clqi_gguf_type *type = state->type;
    const clqi_gguf_effort *effort = &type->effort;
    const clqi_gguf_fit *fit = &state->fits[run];
    clqi_gguf_block *block = &state->block;
    const int32_t first_s = type->scaling == CLQI_GGUF_TWO_LEVEL
                                ? first_neighbour(state, fit->grid.step, block->d, effort->scale_tries)
                                : first_byte(state, run);
    int32_t best_s = 0;
    int32_t best_t = 0;
    float least_error = INFINITY;
    for (int32_t s = first_s; s < first_s + (int32_t)effort->scale_tries; s++) {
        block->s[run] = s;
        const float offset = offset_for_step(fit, scaled_grid(state, run).step);
        const int32_t first_t = type->has_minimum ? first_neighbour(state, offset, block->m, effort->minimum_tries) : 0;
        for (int32_t t = first_t; t < first_t + (int32_t)effort->minimum_tries; t++) {
            block->t[run] = t;
            const float error = clqi_gguf_run_error(type, &state->runs[run], scaled_grid(state, run));
            if (error < least_error) {
                least_error = error;
                best_s = s;
                best_t = t;
            }
        }
    }
    block->s[run] = best_s;
    block->t[run] = best_t;
}

bool clqi_gguf_encode_block(const clqi_gguf_type *type, const void *values, clq_dtype dtype, const float *importances,
                            uint8_t *bytes)
{
    search state = {.type = type, .run_count = clqi_gguf_run_count(type)};
    if (!load_scaled(&state, values, dtype))
        return false;
    for (uint32_t run = 0; run < state.run_count; run++) {
        const size_t first = (size_t)run * type->run_values;
        weigh_run(type->run_values, importances ? importances + first : NULL, &state.runs[run]);
        if (type->levels != CLQI_GGUF_FP4)
            state.fits[run] = clqi_gguf_fit_run(type, &state.runs[run]);
    }
    if (type->scaling == CLQI_GGUF_TWO_LEVEL)
        choose_d_and_m(&state);
    if (type->scaling == CLQI_GGUF_F16) {
        state.block.d = stored_f16(&state, state.fits[0].grid.step);
        state.block.m = type->has_minimum ? -stored_f16(&state, state.fits[0].grid.offset) : 0;
    }
    for (uint32_t run = 0; run < state.run_count; run++) {
        if (type->scaling != CLQI_GGUF_F16)
            choose_s_and_t(&state, run);
        int32_t *codes = state.block.codes + (size_t)run * type->run_values;
        clqi_gguf_encode_run(type, &state.runs[run], scaled_grid(&state, run), codes);
    }
    clqi_gguf_pack(type, &state.block, bytes);
    return true;
}
