/* clq_quantize_rounded() for GGUF's types. The caller has checked the weights and reset the float mode. */
#ifndef CLQI_OPS_GGUF_ROUNDED_H
#define CLQI_OPS_GGUF_ROUNDED_H

#include "clquant/rounding.h"
#include "ops/gguf/describe.h"

/* How many columns should stay together in the order of rounding, so that their scales can follow the feedback. */
int64_t clqi_gguf_run_columns(const clqi_gguf_type *type);

clq_status clqi_gguf_quantize_rounded(clq_context *context, const clq_rounding *rounding, size_t matrix,
                                      uint64_t first_row, const clq_tensor *weights,
                                      const clq_quantize_options *options, const clq_quantized *output,
                                      clq_error *error);

#endif
