/* The weighted scale search by itself, for importances with no Hessian. */
#ifndef CLQI_OPS_ROUNDING_WEIGHTED_H
#define CLQI_OPS_ROUNDING_WEIGHTED_H

#include "clquant/quantize.h"

/* As clq_quantize(), for resolved options that have importances. */
clq_status clqi_quantize_weighted(clq_context *context, const clq_tensor *values, const clq_quantize_options *options,
                                  const clq_quantized *output, clq_error *error);

#endif
