#include "reference/layouts.h"

#include <string.h>

static const struct {
    uint64_t rows, columns;
} padding[] = {
    [CLQI_NZ_CODES] = {16, 64},
    [CLQI_NZ_SCALES] = {16, 2},
    [CLQI_SWIZZLED_SCALES] = {128, 4},
};

static uint64_t round_up(uint64_t count, uint64_t multiple)
{
    return (count + multiple - 1) / multiple * multiple;
}

uint64_t clqi_padded_rows(const clqi_arrangement *problem)
{
    return round_up(problem->rows, padding[problem->permutation].rows);
}

uint64_t clqi_padded_columns(const clqi_arrangement *problem)
{
    return round_up(problem->columns, padding[problem->permutation].columns);
}

uint64_t clqi_arranged_index(const clqi_arrangement *problem, uint64_t row, uint64_t column)
{
    switch (problem->permutation) {
    case CLQI_NZ_CODES:
        return (column / 32 * clqi_padded_rows(problem) + row) * 32 + column % 32;
    case CLQI_NZ_SCALES:
        return (row / 16 * (clqi_padded_columns(problem) / 2) + column / 2) * 32 + row % 16 * 2 + column % 2;
    default:
        return (row / 128 * (clqi_padded_columns(problem) / 4) + column / 4) * 512 + row % 32 * 16 +
               row % 128 / 32 * 4 + column % 4;
    }
}

void clqi_reference_arrange(const clqi_arrangement *problem, const uint8_t *source, uint8_t *target)
{
    if (!problem->is_undone)
        memset(target, 0, clqi_padded_rows(problem) * clqi_padded_columns(problem));
    for (uint64_t row = 0; row < problem->rows; row++) {
        for (uint64_t column = 0; column < problem->columns; column++) {
            const uint64_t plain = row * problem->columns + column;
            const uint64_t arranged = clqi_arranged_index(problem, row, column);
            target[problem->is_undone ? plain : arranged] = source[problem->is_undone ? arranged : plain];
        }
    }
}
