/* The table of operations. A row here gets an operation tested, self-tested and timed. */
#ifndef CLQI_OPS_OPERATIONS_H
#define CLQI_OPS_OPERATIONS_H

#include "dispatch/operation.h"

/* Each family lists its own, and ends with NULL. */
extern const clqi_operation *const clqi_quantization_operations[];
extern const clqi_operation *const clqi_gguf_operations[];
extern const clqi_operation *const clqi_calibration_operations[];
extern const clqi_operation *const clqi_convolution_operations[];
extern const clqi_operation *const clqi_rounding_operations[];

/* All of them, in turn; NULL past the last. */
const clqi_operation *clqi_operation_at(size_t index);

/* The errors list the valid names. */
clq_status clqi_operation_find(const char *name, const clqi_operation **operation, clq_error *error);
clq_status clqi_variant_find(const clqi_operation *operation, const char *name, const clqi_variant **variant,
                             clq_error *error);

#endif
