/* Running quantize or dequantize on host memory that is larger than the device's largest buffer. */
#ifndef CLQI_OPS_QUANTIZATION_BANDS_H
#define CLQI_OPS_QUANTIZATION_BANDS_H

#include "dispatch/dispatch.h"
#include "reference/quantization.h"

/* The most bytes of host memory to hand to one operand. */
uint64_t clqi_largest_transfer(const clq_context *context);

/* Dispatches in bands of rows where it must and can, and whole otherwise. */
clq_status clqi_dispatch_in_bands(clq_context *context, const clqi_operation *operation,
                                  const clqi_quantization *problem, const clqi_data *data, clq_error *error);

#endif
