/* Checking a caller's quantization options. */
#ifndef CLQI_OPS_QUANTIZATION_OPTIONS_H
#define CLQI_OPS_QUANTIZATION_OPTIONS_H

#include "reference/schemes.h"

/* Refuses what the scheme cannot do, and fills in every default. `rank` is the tensor's. */
clq_status clqi_resolve_options(const clq_quantize_options *given, uint32_t rank, clq_quantize_options *options,
                                const clqi_scheme **scheme, clq_error *error);

#endif
