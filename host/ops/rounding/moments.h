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

static inline int64_t clqi_stacked_rows(const clq_moments *moments)
{
    return moments->first_rows[moments->matrix_count];
}

/* An absent tensor passes. With `lanes` 0, any shape of `lines` values does. */
clq_status clqi_moments_check_tensor(const clq_moments *moments, const clq_tensor *tensor, const char *role,
                                     uint64_t lines, int64_t lanes, clq_error *error);
clq_status clqi_moments_check_form(const clq_moments *moments, clqi_miss_form form, clq_error *error);

/* Gives the moments the sums that a checked form needs. */
clq_status clqi_moments_adopt_form(clq_moments *moments, clqi_miss_form form, clq_error *error);

/* Makes a sum of zeros, unless it exists. */
clq_status clqi_moments_ensure(clq_moments *moments, clqi_matrix *sum, int64_t lanes, clq_error *error);

typedef struct clqi_named_tensor {
    const char *role;
    const clq_tensor *tensor;
} clqi_named_tensor;

/* Fails, and says which of the caller's values made a result not finite. The list ends with a NULL role. */
clq_status clqi_moments_blame(clq_context *context, const clqi_named_tensor *suspects, clq_error *error);

#endif
