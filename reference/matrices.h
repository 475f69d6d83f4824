/* f32 matrix arithmetic with one order of sums. Each function gives one element of a result. */
#ifndef CLQI_REFERENCE_MATRICES_H
#define CLQI_REFERENCE_MATRICES_H

#include "clquant/tensor.h"

/* A matrix inside an array, as lines of consecutive elements. A negative stride takes the lines backwards. */
typedef struct clqi_lines {
    int64_t first, stride;
} clqi_lines;

static inline int64_t clqi_index(clqi_lines lines, int64_t line, int64_t lane)
{
    return lines.first + line * lines.stride + lane;
}

/* C += A B, as a chain of fused multiply-adds that starts from C and runs along the depth. Cutting a product along any
 * axis therefore changes no bit. */
typedef struct clqi_product {
    int64_t rows, columns, depth;
    clqi_lines a, b, c;
    uint32_t a_is_transposed; /* its lines run down the rows */
    uint32_t subtracts;
    uint32_t is_upper; /* elements below C's diagonal stay as they are */
    uint32_t unused;
} clqi_product;

float clqi_product_element(const clqi_product *problem, const float *a, const float *b, const float *c, int64_t row,
                           int64_t column);

/* target = (left_factor * left + right_factor * right) * the line's factor. A dtype of 0 leaves out that operand. */
typedef struct clqi_combination {
    int64_t lines, lanes;
    clqi_lines left, right, target;
    int64_t first_line_factor;
    float left_factor, right_factor;
    uint32_t left_dtype, right_dtype, line_factor_dtype;
    uint32_t unused;
} clqi_combination;

float clqi_combination_element(const clqi_combination *problem, const void *left, const void *right,
                               const void *line_factors, int64_t line, int64_t lane);

/* Copies a matrix to f32, with its lines and lanes chosen by maps or swapped. */
typedef struct clqi_gathering {
    int64_t lines, lanes;
    int64_t source_lanes; /* the target's lanes from this one on are zeros */
    clqi_lines source, target;
    float diagonal; /* added to a symmetric matrix's diagonal */
    uint32_t dtype;
    uint32_t maps_lines, maps_lanes; /* each map permutes the target's indices */
    uint32_t transposes;
    uint32_t is_symmetric; /* only the source's upper triangle is read */
    uint32_t is_upper;     /* the target's lower triangle is zeros */
    uint32_t scatters;     /* the line map gives each line's place in the target, and not in the source */
} clqi_gathering;

/* Where the element goes in the target. */
int64_t clqi_gathering_place(const clqi_gathering *problem, const uint32_t *line_map, int64_t line, int64_t lane);

float clqi_gathering_element(const clqi_gathering *problem, const void *source, const uint32_t *line_map,
                             const uint32_t *lane_map, int64_t line, int64_t lane);

#endif
