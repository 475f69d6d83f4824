/* The table of operations. A row here gets an operation tested, self-tested and timed. */
#ifndef CLQI_OPS_OPERATIONS_H
#define CLQI_OPS_OPERATIONS_H

#include "dispatch/operation.h"

/* Each family lists its own, and ends with NULL. */
extern const clqi_operation *const clqi_quantization_operations[];
extern const clqi_operation *const clqi_calibration_operations[];
extern const clqi_operation *const clqi_convolution_operations[];

/* All of them, in turn; NULL past the last. */
const clqi_operation *clqi_operation_at(size_t index);

#endif
