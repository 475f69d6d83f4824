/* Quantizing in tests. */
#ifndef CLQ_TESTS_QUANTIZE_H
#define CLQ_TESTS_QUANTIZE_H

#include "support/check.h"

clq_tensor matrix_of(clq_dtype dtype, uint64_t rows, uint64_t columns, const void *data);

/* Describes, allocates and quantizes into dirty memory. Release `result` with clq_quantized_free() whatever happens. */
clq_status try_quantize(clq_context *context, const clq_tensor *input, const clq_quantize_options *options,
                        clq_quantized *result);

/* The same, and it must succeed. */
clq_quantized quantized(clq_context *context, const clq_tensor *input, const clq_quantize_options *options);

/* As f32. Release it with free(). */
float *dequantized(clq_context *context, const clq_quantized *input);

void assert_same_quantized(const clq_quantized *actual, const clq_quantized *expected);

#endif
