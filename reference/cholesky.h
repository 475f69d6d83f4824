/* Cholesky's factorization without square roots, H = L D L^T, and solving with L. Both work a panel at a time; matrix
 * products do the rest, and continue the same chains of sums.
 *
 * The factor takes the place of H's upper triangle: D is on the diagonal, L below it, and D L^T above it. */
#ifndef CLQI_REFERENCE_CHOLESKY_H
#define CLQI_REFERENCE_CHOLESKY_H

#include "reference/matrices.h"

enum {
    CLQI_PANEL = 32,
};

/* Factors the first `count` rows of a symmetric matrix of `size` rows. */
typedef struct clqi_cholesky_panel {
    int64_t size, count;
    clqi_lines matrix;
    float least_pivot; /* above 0. A pivot under it, or not finite, has failed, and its column of L is zeros */
    uint32_t unused;
} clqi_cholesky_panel;

/* The panel's part of column j above the diagonal, and of row j below it. */
typedef struct clqi_cholesky_column {
    float upper[CLQI_PANEL], lower[CLQI_PANEL];
} clqi_cholesky_column;

/* `block` has the results for the panel's own columns before this one. */
void clqi_cholesky_column_of(const clqi_cholesky_panel *problem, const float *matrix, const clqi_cholesky_column *block,
                             int64_t column, clqi_cholesky_column *result);

/* Returns whether every pivot passed. */
bool clqi_reference_cholesky(const clqi_cholesky_panel *problem, float *matrix);

/* Substitution over `count` lines from `first_line`: upwards with L, or downwards with its transpose. Each lane is a
 * system of its own. */
typedef struct clqi_substitution {
    int64_t first_line, count, lanes;
    int64_t direction; /* 1 or -1 */
    int64_t factor_stride, stride;
} clqi_substitution;

/* `solution` gets the lane's values in the order that they are solved. */
void clqi_substitute_lane(const clqi_substitution *problem, const float *factor, const float *values, int64_t lane,
                          float *solution);

#endif
