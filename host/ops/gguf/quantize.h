/* clq_quantize() and clq_dequantize() for GGUF's types. The caller has reset the float mode. */
#ifndef CLQI_OPS_GGUF_QUANTIZE_H
#define CLQI_OPS_GGUF_QUANTIZE_H

#include "ops/gguf/describe.h"

clq_status clqi_gguf_quantize(clq_context *context, const clq_tensor *input, const clq_quantize_options *options,
                              const clq_quantized *output, clq_error *error);

/* `output` has the shape of the original. */
clq_status clqi_gguf_dequantize(clq_context *context, const clq_quantized *input, const clq_tensor *output,
                                clq_error *error);

#endif
