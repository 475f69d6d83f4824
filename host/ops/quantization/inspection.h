/* Looking at a caller's tensors from the host, wherever they are. */
#ifndef CLQI_OPS_QUANTIZATION_INSPECTION_H
#define CLQI_OPS_QUANTIZATION_INSPECTION_H

#include "reference/schemes.h"

clq_status clqi_tensor_read(const clq_tensor *tensor, uint64_t offset, void *target, uint64_t bytes, clq_error *error);
clq_status clqi_tensor_write(const clq_tensor *tensor, const void *source, clq_error *error);

/* CLQ_NOT_FINITE with the first position, after a kernel has said that there is one. */
clq_status clqi_refuse_not_finite(const clq_tensor *values, clq_error *error);

/* The same for a scheme that also cannot hold magnitudes above `limit`; such a value is CLQ_BAD_INPUT. */
clq_status clqi_refuse_beyond(const clq_tensor *values, float limit, const char *scheme, clq_error *error);

/* Scales are finite and at least 2^-126, and zero points are codes. */
clq_status clqi_check_given_scales(const clq_quantized *parts, const clqi_element *element, clq_error *error);

#endif
