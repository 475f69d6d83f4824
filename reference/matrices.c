#include "reference/matrices.h"

#include <math.h>

#include "reference/floats.h"

float clqi_product_element(const clqi_product *problem, const float *a, const float *b, const float *c, int64_t row,
                           int64_t column)
{
    float sum = c[clqi_index(problem->c, row, column)];
    if (problem->is_upper && column < row)
        return sum;
    for (int64_t k = 0; k < problem->depth; k++) {
        const float left =
            a[problem->a_is_transposed ? clqi_index(problem->a, k, row) : clqi_index(problem->a, row, k)];
        sum = fmaf(problem->subtracts ? -left : left, b[clqi_index(problem->b, k, column)], sum);
    }
    return sum;
}

static float load(const void *array, uint32_t dtype, int64_t index)
{
    return clqi_load_float(array, (clq_dtype)dtype, (uint64_t)index);
}

float clqi_combination_element(const clqi_combination *problem, const void *left, const void *right,
                               const void *line_factors, int64_t line, int64_t lane)
{
    float value = problem->left_factor * load(left, problem->left_dtype, clqi_index(problem->left, line, lane));
    if (problem->right_dtype)
        value += problem->right_factor * load(right, problem->right_dtype, clqi_index(problem->right, line, lane));
    if (problem->line_factor_dtype)
        value *= load(line_factors, problem->line_factor_dtype, problem->first_line_factor + line);
    return value;
}

int64_t clqi_gathering_place(const clqi_gathering *problem, const uint32_t *line_map, int64_t line, int64_t lane)
{
    return clqi_index(problem->target, problem->maps_lines && problem->scatters ? line_map[line] : line, lane);
}

float clqi_gathering_element(const clqi_gathering *problem, const void *source, const uint32_t *line_map,
                             const uint32_t *lane_map, int64_t line, int64_t lane)
{
    if (lane >= problem->source_lanes || (problem->is_upper && lane < line))
        return 0;
    const int64_t i = problem->maps_lines && !problem->scatters ? line_map[line] : line;
    const int64_t j = problem->maps_lanes ? lane_map[lane] : lane;
    const bool swaps = problem->is_symmetric ? i > j : problem->transposes;
    const float value =
        load(source, problem->dtype, swaps ? clqi_index(problem->source, j, i) : clqi_index(problem->source, i, j));
    return problem->is_symmetric && line == lane ? value + problem->diagonal : value;
}
