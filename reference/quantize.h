/* The definition of quantization and dequantization, in the rows layout. */
#ifndef CLQI_REFERENCE_QUANTIZE_H
#define CLQI_REFERENCE_QUANTIZE_H

#include "reference/scale_rules.h"

/* The scale of one group under the problem's rule. `is_finite` tells whether all its values are. */
clqi_scale clqi_reference_scale(const clqi_quantization *problem, const void *values, const clqi_group *group,
                                bool *is_finite);

/* Returns whether every value is finite. If not, only an MX result means anything. */
bool clqi_reference_quantize(const clqi_quantization *problem, const void *values, const clqi_quantized_arrays *output);

void clqi_reference_dequantize(const clqi_quantization *problem, const clqi_quantized_arrays *input, void *values);

#endif
