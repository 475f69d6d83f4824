/* What a clq_moments holds. Its sums are transposed: each has a line for each input channel. */
#ifndef CLQI_OPS_ROUNDING_MOMENTS_H
#define CLQI_OPS_ROUNDING_MOMENTS_H

#include "clquant/rounding.h"
#include "ops/rounding/matrix.h"

/* Which optional tensors the batches have. */
typedef struct clqi_miss_form {
    bool has_original_inputs, has_misses, has_targets;
} clqi_miss_form;

struct clq_moments {
    clq_context *context;
    int64_t inputs;
    size_t matrix_count;
    int64_t *first_rows; /* of each matrix in the stack, and then its end */
    uint64_t tokens;
    bool has_form, is_spoiled;
    clqi_miss_form form;
    clqi_matrix hessian;      /* only its upper triangle counts */
    clqi_matrix input_misses; /* may be absent */
    clqi_matrix outputs;      /* the sum for the misses or the targets; may be absent */
};

/* Refuses NULL, and moments that an earlier failure has spoiled. */
clq_status clqi_moments_check(const clq_moments *moments, clq_error *error);

#endif
