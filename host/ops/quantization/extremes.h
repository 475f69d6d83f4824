/* The extremes operation: the range of a whole tensor, for scales that span it. */
#ifndef CLQI_OPS_QUANTIZATION_EXTREMES_H
#define CLQI_OPS_QUANTIZATION_EXTREMES_H

#include "dispatch/operation.h"
#include "reference/scale_rules.h"

extern const clqi_operation clqi_extremes_operation;

/* `values` is a checked float tensor. */
clq_status clqi_tensor_range(clq_context *context, const clq_tensor *values, clqi_range *range, clq_error *error);

#endif
