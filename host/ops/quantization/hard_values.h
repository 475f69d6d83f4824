/* Data for the cases of quantize and dequantize. */
#ifndef CLQI_OPS_QUANTIZATION_HARD_VALUES_H
#define CLQI_OPS_QUANTIZATION_HARD_VALUES_H

#include "reference/quantization.h"

typedef enum clqi_pattern {
    CLQI_PATTERN_GAUSSIAN,   /* like weights, and quick to make */
    CLQI_PATTERN_HARD,       /* each group is hard in a way of its own */
    CLQI_PATTERN_MODERATE,   /* the same but for tiny groups, which would turn a kernel off its fast path */
    CLQI_PATTERN_NOT_FINITE, /* hard, with NaNs and infinities */
} clqi_pattern;

void clqi_fill_gaussian(void *values, clq_dtype dtype, uint64_t count, uint64_t seed);
void clqi_fill_random_bytes(void *bytes, uint64_t count, uint64_t seed);

/* Also fills the scales and zero points, if the problem has them given. */
void clqi_fill_values(const clqi_quantization *problem, clqi_pattern pattern, uint64_t seed, void *values,
                      const clqi_quantized_arrays *arrays);

/* Any codes, and for the hard patterns any bits as scales. */
void clqi_fill_quantized(const clqi_quantization *problem, clqi_pattern pattern, uint64_t seed,
                         const clqi_quantized_arrays *arrays);

#endif
