#include "reference/cholesky.h"

#include <math.h>

static bool passes(const clqi_cholesky_panel *problem, float pivot)
{
    return isfinite(pivot) && pivot >= problem->least_pivot;
}

void clqi_cholesky_column_of(const clqi_cholesky_panel *problem, const float *matrix, const clqi_cholesky_column *block,
                             int64_t column, clqi_cholesky_column *result)
{
    for (int64_t row = 0; row < problem->count && row <= column; row++) {
        const float *lower = row == column ? result->lower : block[row].lower;
        float sum = matrix[clqi_index(problem->matrix, row, column)];
        for (int64_t k = 0; k < row; k++)
            sum = fmaf(-lower[k], result->upper[k], sum);
        result->upper[row] = sum;
        if (row < column)
            result->lower[row] = passes(problem, block[row].upper[row]) ? sum / block[row].upper[row] : 0;
    }
}

bool clqi_reference_cholesky(const clqi_cholesky_panel *problem, float *matrix)
{
    clqi_cholesky_column block[CLQI_PANEL + 1] = {0};
    bool all_pass = true;
    for (int64_t column = 0; column < problem->size; column++) {
        clqi_cholesky_column *result = &block[column < problem->count ? column : CLQI_PANEL];
        clqi_cholesky_column_of(problem, matrix, block, column, result);
        for (int64_t row = 0; row < problem->count && row <= column; row++) {
            matrix[clqi_index(problem->matrix, row, column)] = result->upper[row];
            if (row < column)
                matrix[clqi_index(problem->matrix, column, row)] = result->lower[row];
            else
                all_pass &= passes(problem, result->upper[row]);
        }
    }
    return all_pass;
}

void clqi_substitute_lane(const clqi_substitution *problem, const float *factor, const float *values, int64_t lane,
                          float *solution)
{
    for (int64_t i = 0; i < problem->count; i++) {
        const int64_t line = problem->first_line + i * problem->direction;
        float sum = values[line * problem->stride + lane];
        for (int64_t k = 0; k < i; k++) {
            const int64_t solved = problem->first_line + k * problem->direction;
            const float coefficient = line > solved ? factor[line * problem->factor_stride + solved]
                                                    : factor[solved * problem->factor_stride + line];
            sum = fmaf(-coefficient, solution[k], sum);
        }
        solution[i] = sum;
    }
}
