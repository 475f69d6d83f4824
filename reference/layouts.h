/* The nz and swizzled layouts, as permutations of a row-major matrix of bytes that is padded with zeros. */
#ifndef CLQI_REFERENCE_LAYOUTS_H
#define CLQI_REFERENCE_LAYOUTS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum clqi_permutation {
    CLQI_NZ_CODES,
    CLQI_NZ_SCALES,
    CLQI_SWIZZLED_SCALES,
} clqi_permutation;

typedef struct clqi_arrangement {
    clqi_permutation permutation;
    uint64_t rows, columns;
    bool is_undone; /* from the arranged form back to rows */
} clqi_arrangement;

uint64_t clqi_padded_rows(const clqi_arrangement *problem);
uint64_t clqi_padded_columns(const clqi_arrangement *problem);
uint64_t clqi_arranged_index(const clqi_arrangement *problem, uint64_t row, uint64_t column);

void clqi_reference_arrange(const clqi_arrangement *problem, const uint8_t *source, uint8_t *target);

#endif
