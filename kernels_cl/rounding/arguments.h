/* The kernels' argument structs. Each has the layout of the reference's struct that its comment names. */
#ifndef CLQI_KERNELS_ROUNDING_ARGUMENTS_H
#define CLQI_KERNELS_ROUNDING_ARGUMENTS_H

#include "common/argument_layout.h"

#define PANEL_LINES 32

#define LEVELS_INTEGER 0
#define LEVELS_MINIFLOAT 1
#define LEVELS_TABLE 2

/* matmul.register_tile packs this much of each operand at a time, in scratch memory. */
#define PACKED_ROWS 48
#define PACKED_MARGIN 16

BEGIN_ARGUMENTS

/* clqi_lines */
typedef struct matrix_lines {
    long first, stride;
} matrix_lines;
ASSERT_SIZE(matrix_lines, 16);

/* clqi_product */
typedef struct product_arguments {
    long rows, columns, depth;
    matrix_lines a, b, c;
    unsigned a_is_transposed, subtracts, is_upper, unused;
} product_arguments;
ASSERT_SIZE(product_arguments, 88);

/* clqi_combination */
typedef struct combination_arguments {
    long lines, lanes;
    matrix_lines left, right, target;
    long first_line_factor;
    float left_factor, right_factor;
    unsigned left_type, right_type, line_factor_type, unused;
} combination_arguments;
ASSERT_SIZE(combination_arguments, 96);

/* clqi_gathering */
typedef struct gathering_arguments {
    long lines, lanes, source_lanes;
    matrix_lines source, target;
    float diagonal;
    unsigned type, maps_lines, maps_lanes, transposes, is_symmetric, is_upper, scatters;
} gathering_arguments;
ASSERT_SIZE(gathering_arguments, 88);

/* clqi_cholesky_panel */
typedef struct cholesky_arguments {
    long size, count;
    matrix_lines matrix;
    float least_pivot;
    unsigned unused;
} cholesky_arguments;
ASSERT_SIZE(cholesky_arguments, 40);

/* clqi_substitution */
typedef struct substitution_arguments {
    long first_line, count, lanes, direction, factor_stride, stride;
} substitution_arguments;
ASSERT_SIZE(substitution_arguments, 48);

/* clqi_grids, with its clqi_levels */
typedef struct grid_arguments {
    long candidates, runs, lanes;
    unsigned has_offsets, unused, kind;
    float low, high;
    int bits, mantissa_bits, min_exponent;
    float table[16];
} grid_arguments;
ASSERT_SIZE(grid_arguments, 120);

/* clqi_weighted_search */
typedef struct search_arguments {
    grid_arguments grids;
    long columns, run_columns, stride;
} search_arguments;
ASSERT_SIZE(search_arguments, 144);

/* clqi_feedback */
typedef struct feedback_arguments {
    grid_arguments grids;
    long first_line, count, run_lines, factor_stride, stride;
} feedback_arguments;
ASSERT_SIZE(feedback_arguments, 160);

/* clqi_code_packing */
typedef struct packing_arguments {
    long rows, columns, stride;
    unsigned code_bits, flipped_bits;
} packing_arguments;
ASSERT_SIZE(packing_arguments, 32);

END_ARGUMENTS

#endif
