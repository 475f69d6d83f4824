#include "reference/gguf/run_fit.h"

#include <math.h>

/* Keeps the least-squares problem solvable when all levels are equal. */
static const float ridge = 0x1p-18F;

/* A value x is tried at the level nearest to x * inverse_step + bias. */
typedef struct trial {
    float inverse_step, bias;
} trial;

/* Weighted sums over a run. A miss is how far a value lies above its level, in steps. Sums of misses stay accurate
 * where sums of the values themselves would cancel, as they do when one weight dwarfs the others. */
typedef struct sums {
    float level, level_squared, miss, miss_level, miss_squared;
} sums;

static float clamp(float value, float least, float greatest)
{
    return value < least ? least : value > greatest ? greatest : value;
}

static float nearest_level(const clqi_gguf_type *type, float exact)
{
    return clqi_gguf_level(type, clqi_gguf_nearest_code(type, exact));
}

static sums sum_run(const clqi_gguf_type *type, const clqi_gguf_run *run, trial tried)
{
    sums sum = {0};
    for (uint32_t i = 0; i < type->run_values; i++) {
        const float exact = fmaf(run->values[i], tried.inverse_step, tried.bias);
        const float level = nearest_level(type, exact);
        const float miss = exact - level;
        const float weighted_level = run->weights[i] * level;
        const float weighted_miss = run->weights[i] * miss;
        sum.level += weighted_level;
        sum.miss += weighted_miss;
        sum.level_squared = fmaf(weighted_level, level, sum.level_squared);
        sum.miss_level = fmaf(weighted_miss, level, sum.miss_level);
        sum.miss_squared = fmaf(weighted_miss, miss, sum.miss_squared);
    }
    return sum;
}

/* Keeps the trial's codes and fits the grid to them by least squares, as miss = stretch x level + shift. */
static clqi_gguf_fit refit(const clqi_gguf_type *type, const clqi_gguf_run *run, trial tried, float total_weight,
                           float *error)
{
    const sums sum = sum_run(type, run, tried);
    const float level_squared = sum.level_squared + (sum.level_squared + total_weight) * ridge;
    const float step = 1 / tried.inverse_step;
    clqi_gguf_fit fit = {.step_curvature = level_squared, .offset_curvature = total_weight};
    float miss_level = sum.miss_level;
    float miss_squared = sum.miss_squared;
    if (type->has_minimum) {
        fit.mean_level = sum.level * (1 / total_weight);
        fit.step_curvature = level_squared - fit.mean_level * sum.level;
        float shift = (level_squared * sum.miss - sum.level * sum.miss_level) / (fit.step_curvature * total_weight);
        shift = clamp(shift, -1, 1);
        /* No t is negative, so no offset can be. */
        if (type->scaling == CLQI_GGUF_TWO_LEVEL && shift > tried.bias)
            shift = tried.bias;
        fit.grid.offset = (tried.bias - shift) * step;
        miss_level -= shift * sum.level;
        miss_squared -= shift * (2 * sum.miss - shift * total_weight);
    }
    const float stretch = clamp(miss_level / level_squared, -0.25F, 0.25F);
    fit.grid.step = step + stretch * step;
    *error = (miss_squared - stretch * (2 * miss_level - stretch * level_squared)) * (step * step);
    return fit;
}

/* With a minimum, the run's range is centred on the levels, give or take half of one. Without, its extreme goes to the
 * negative side, which is the longer one. IQ4's two sides differ throughout, so they take turns. */
static trial trial_at(const clqi_gguf_type *type, uint32_t number, float least, float greatest)
{
    const float reach = type->effort.first_reach + (float)number * type->effort.reach_stride;
    if (type->has_minimum) {
        const float inverse_step = reach * (1 / fmaxf(greatest - least, CLQI_GGUF_LEAST_EXTENT));
        const float middle_level = 0.5F * (float)type->codes.greatest + 0.125F * ((float)(number * 3 % 8) - 3.5F);
        return (trial){inverse_step, middle_level - 0.5F * (least + greatest) * inverse_step};
    }
    const float magnitude = fmaxf(fmaxf(greatest, -least), CLQI_GGUF_LEAST_EXTENT);
    const bool is_mirrored = type->levels == CLQI_GGUF_IQ4 && number % 2;
    const float signed_reach = is_mirrored ? reach * (-113.0F / 128) : reach;
    return (trial){signed_reach * (1 / (greatest > -least ? -magnitude : magnitude)), 0};
}

static trial trial_of(clqi_gguf_grid grid)
{
    const float inverse_step = 1 / grid.step;
    return (trial){inverse_step, grid.offset * inverse_step};
}

clqi_gguf_fit clqi_gguf_fit_run(const clqi_gguf_type *type, const clqi_gguf_run *run)
{
    float least = type->scaling == CLQI_GGUF_TWO_LEVEL ? 0 : run->values[0];
    float greatest = run->values[0];
    float total_weight = 0;
    for (uint32_t i = 0; i < type->run_values; i++) {
        least = run->values[i] < least ? run->values[i] : least;
        greatest = run->values[i] > greatest ? run->values[i] : greatest;
        total_weight += run->weights[i];
    }
    clqi_gguf_fit best = {0};
    float least_error = INFINITY;
    for (uint32_t number = 0; number < type->effort.trials + type->effort.refinements; number++) {
        const trial tried =
            number < type->effort.trials ? trial_at(type, number, least, greatest) : trial_of(best.grid);
        float error;
        const clqi_gguf_fit fit = refit(type, run, tried, total_weight, &error);
        if (error < least_error) {
            least_error = error;
            best = fit;
        }
    }
    return best;
}

void clqi_gguf_encode_run(const clqi_gguf_type *type, const clqi_gguf_run *run, clqi_gguf_grid grid, int32_t *codes)
{
    const float inverse_step = grid.step == 0 ? 0 : 1 / grid.step;
    for (uint32_t i = 0; i < type->run_values; i++)
        codes[i] = clqi_gguf_nearest_code(type, (run->values[i] + grid.offset) * inverse_step);
}

float clqi_gguf_run_error(const clqi_gguf_type *type, const clqi_gguf_run *run, clqi_gguf_grid grid)
{
    int32_t codes[CLQI_GGUF_MAX_RUN_VALUES];
    clqi_gguf_encode_run(type, run, grid, codes);
    float error = 0;
    for (uint32_t i = 0; i < type->run_values; i++) {
        const float miss = fmaf(-grid.step, clqi_gguf_level(type, codes[i]), run->values[i] + grid.offset);
        error = fmaf(run->weights[i] * miss, miss, error);
    }
    return error;
}
