#include "ops/rounding/operations.h"

#include "ops/operations.h"

const clqi_operation *const clqi_rounding_operations[] = {
    &clqi_matmul_operation,   &clqi_cholesky_operation,        &clqi_substitute_operation,
    &clqi_feedback_operation, &clqi_weighted_search_operation, &clqi_combine_operation,
    &clqi_gather_operation,   &clqi_pack_codes_operation,      NULL,
};
