/* The operations that calibrated rounding is made of. Each one's parameters are the reference's struct for it. */
#ifndef CLQI_OPS_ROUNDING_OPERATIONS_H
#define CLQI_OPS_ROUNDING_OPERATIONS_H

#include "dispatch/dispatch.h"
#include "reference/feedback.h"

/* The comments give the operands in order. A flag is a uint32_t that starts as 0. */
extern const clqi_operation clqi_matmul_operation;          /* a, b, c */
extern const clqi_operation clqi_combine_operation;         /* left, right, line factors, target, not-finite flag */
extern const clqi_operation clqi_gather_operation;          /* source, line map, lane map, target */
extern const clqi_operation clqi_cholesky_operation;        /* matrix, failure flag */
extern const clqi_operation clqi_substitute_operation;      /* factor, values */
extern const clqi_operation clqi_weighted_search_operation; /* those of clqi_search_arrays, costs */
extern const clqi_operation clqi_feedback_operation;        /* those of clqi_feedback_arrays, errors, codes, choices */
extern const clqi_operation clqi_pack_codes_operation;      /* codes, line of each column, packed codes */

enum {
    /* The vector variants take lanes in multiples of this. */
    CLQI_VECTOR_LANES = 16,
};

#endif
