#include "reference/feedback.h"

#include <math.h>

#include "reference/minifloat.h"

static float nearest_level(const clqi_levels *levels, float scaled, uint8_t *code)
{
    if (levels->kind == CLQI_LEVELS_INTEGER) {
        const int32_t level = (int32_t)rintf(fminf(fmaxf(scaled, levels->low), levels->high));
        *code = (uint8_t)(level - (int32_t)levels->low);
        return (float)level;
    }
    if (levels->kind == CLQI_LEVELS_MINIFLOAT) {
        const clqi_element element = {.bits = (uint32_t)levels->bits,
                                      .max = levels->high,
                                      .mantissa_bits = levels->mantissa_bits,
                                      .min_exponent = levels->min_exponent,
                                      .max_code = UINT8_MAX};
        *code = (uint8_t)clqi_minifloat_encode(&element, scaled);
        return clqi_minifloat_decode(&element, *code);
    }
    *code = 0;
    while (*code < 15 && scaled > (levels->table[*code] + levels->table[*code + 1]) * 0.5F)
        ++*code;
    return levels->table[*code];
}

/* The value nearest to `x` on grid number `index`. */
static float nearest_value(const clqi_grids *grids, const float *array, int64_t index, float x, uint8_t *code)
{
    const float step = array[index];
    const float offset = grids->has_offsets ? array[clqi_step_count(grids) + index] : 0;
    const float scaled = (grids->has_offsets ? x + offset : x) / step;
    return nearest_level(&grids->levels, isnan(scaled) ? 0 : scaled, code) * step - offset;
}

static float add_cost(float cost, float weight, float miss)
{
    return fmaf(weight * miss, miss, cost);
}

float clqi_candidate_error(const clqi_weighted_search *problem, const clqi_search_arrays *arrays, int64_t index)
{
    const int64_t lane = index % problem->grids.lanes;
    const int64_t first = index / problem->grids.lanes % problem->grids.runs * problem->run_columns;
    float cost = 0;
    for (int64_t column = first; column < first + problem->run_columns && column < problem->columns; column++) {
        uint8_t code;
        const float x = arrays->values[arrays->line_of_column[column] * problem->stride + lane];
        const float miss = x - nearest_value(&problem->grids, arrays->grids, index, x, &code);
        cost = add_cost(cost, arrays->column_weights[column], miss);
    }
    return cost;
}

/* Returns what the run adds to the output's squared error. */
static float round_run(const clqi_feedback *problem, const clqi_feedback_arrays *arrays, int64_t lane, int64_t first,
                       int64_t candidate, clqi_rounded_lane *result)
{
    const clqi_grids *grids = &problem->grids;
    float cost = 0;
    for (int64_t i = first; i < first + problem->run_lines; i++) {
        const int64_t line = problem->first_line - i;
        float x = arrays->sums[line * problem->stride + lane];
        for (int64_t k = 0; k < i; k++)
            x = fmaf(arrays->factor[(problem->first_line - k) * problem->factor_stride + line], result->errors[k], x);
        const int64_t grid = (candidate * grids->runs + arrays->run_of_line[line]) * grids->lanes + lane;
        const float value = nearest_value(grids, arrays->grids, grid, x, &result->codes[i]);
        result->errors[i] = arrays->weights[line * problem->stride + lane] - value;
        result->choices[i] = (uint8_t)candidate;
        cost = add_cost(cost, arrays->factor[line * problem->factor_stride + line], x - value);
    }
    return cost;
}

void clqi_round_lane(const clqi_feedback *problem, const clqi_feedback_arrays *arrays, int64_t lane,
                     clqi_rounded_lane *result)
{
    for (int64_t first = 0; first < problem->count; first += problem->run_lines) {
        int64_t best = 0;
        float least_cost = INFINITY;
        for (int64_t candidate = 0; problem->grids.candidates > 1 && candidate < problem->grids.candidates;
             candidate++) {
            const float cost = round_run(problem, arrays, lane, first, candidate, result);
            if (cost < least_cost) {
                least_cost = cost;
                best = candidate;
            }
        }
        round_run(problem, arrays, lane, first, best, result);
    }
}

uint8_t clqi_packed_byte(const clqi_code_packing *problem, const uint8_t *codes, const uint32_t *line_of_column,
                         int64_t row, int64_t byte)
{
    const int64_t bits = problem->code_bits;
    uint32_t packed = 0;
    for (int64_t bit = 0; bit < 8 && (byte * 8 + bit) / bits < problem->columns; bit++) {
        const uint32_t code = codes[line_of_column[(byte * 8 + bit) / bits] * problem->stride + row];
        packed |= ((code ^ problem->flipped_bits) >> (byte * 8 + bit) % bits & 1) << bit;
    }
    return (uint8_t)packed;
}
