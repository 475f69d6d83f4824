/* From options and a shape to the problem that kernels see, and to the parts that a caller sees. */
#ifndef CLQI_OPS_GGUF_DESCRIBE_H
#define CLQI_OPS_GGUF_DESCRIBE_H

#include "clquant/quantize.h"
#include "ops/gguf/problem.h"

/* NULL if `scheme` is not one of GGUF's types. */
static inline const clqi_gguf_type *clqi_gguf_type_named(const char *scheme)
{
    return (const clqi_gguf_type *)clq_gguf_type_of_scheme(scheme);
}

/* Whether a caller's options, which need not be valid, name one of GGUF's types. */
bool clqi_names_gguf_type(const clq_quantize_options *options);

/* `options` name one of GGUF's types. Reads only the dtype, rank and shape of `values`. */
clq_status clqi_gguf_describe(const clq_tensor *values, const clq_quantize_options *options, clqi_gguf_problem *problem,
                              clq_quantized *parts, clq_error *error);

#endif
