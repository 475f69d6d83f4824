/* An f32 matrix on a device, and the blocked algorithms on it. */
#ifndef CLQI_OPS_ROUNDING_MATRIX_H
#define CLQI_OPS_ROUNDING_MATRIX_H

#include "ops/rounding/operations.h"

/* It starts as {0}, which is no matrix. */
typedef struct clqi_matrix {
    clq_buffer *buffer;
    int64_t lines, lanes, stride;
} clqi_matrix;

static inline clqi_data clqi_matrix_data(const clqi_matrix *matrix)
{
    return (clqi_data){.buffer = matrix->buffer};
}

static inline clqi_lines clqi_lines_from(const clqi_matrix *matrix, int64_t line, int64_t lane)
{
    return (clqi_lines){line * matrix->stride + lane, matrix->stride};
}

/* Its elements are not initialised. */
clq_status clqi_matrix_create(clq_context *context, int64_t lines, int64_t lanes, clqi_matrix *matrix,
                              clq_error *error);
void clqi_matrix_destroy(clqi_matrix *matrix);

clq_status clqi_matrix_create_zeros(clq_context *context, int64_t lines, int64_t lanes, clqi_matrix *matrix,
                                    clq_error *error);

/* Fills all of `target`, whose shape and place this puts in `problem`. `map` is for the lines, the lanes or both. */
clq_status clqi_matrix_gather(clq_context *context, clqi_gathering problem, clqi_data source, const uint32_t *map,
                              const clqi_matrix *target, clq_error *error);

/* `diagonal` has a float for each line. */
clq_status clqi_matrix_diagonal(clq_context *context, const clqi_matrix *matrix, float *diagonal, clq_error *error);

/* target = (left + right_factor * right) * the line's factor. `right` and `line_factors` may be NULL, and `left` may be
 * the target. `is_finite`, unless NULL, is cleared if any result is not. */
clq_status clqi_matrix_combine(clq_context *context, const clqi_matrix *left, float right_factor,
                               const clqi_matrix *right, const float *line_factors, const clqi_matrix *target,
                               bool *is_finite, clq_error *error);

/* Factors the upper triangle in place, as reference/cholesky.h says. It stops at the first panel whose pivot fails. */
clq_status clqi_matrix_factor(clq_context *context, const clqi_matrix *matrix, float least_pivot, bool *has_passed,
                              clq_error *error);

/* A pass over the lines of `sums`, in which each finished line is added to the later ones through the factor. */
typedef struct clqi_sweep clqi_sweep;
struct clqi_sweep {
    clq_context *context;
    const clqi_matrix *factor, *finished, *sums;
    int64_t direction; /* 1 goes up the lines with L, and -1 down them with its transpose */
    bool subtracts;
    /* Writes `count` lines of `finished` from `first_line` on, at most a panel. */
    clq_status (*finish_panel)(const clqi_sweep *sweep, int64_t first_line, int64_t count, clq_error *error);
    const void *user;
};

clq_status clqi_sweep_lines(const clqi_sweep *sweep, clq_error *error);

/* Solves with the factor's L (direction 1) or its transpose (-1), in place. */
clq_status clqi_matrix_solve(clq_context *context, const clqi_matrix *factor, int64_t direction,
                             const clqi_matrix *values, clq_error *error);

#endif
