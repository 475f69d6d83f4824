/* From a caller's importances to the weights of a search. */
#ifndef CLQI_OPS_QUANTIZATION_IMPORTANCES_H
#define CLQI_OPS_QUANTIZATION_IMPORTANCES_H

#include "clquant/quantize.h"

#define CLQI_LEAST_IMPORTANCE 0x1p-30F

/* Checks the options' importances, and gives a copy that is scaled by a power of two so that the largest is at least
 * 0.5 and below 1, and in which none is below CLQI_LEAST_IMPORTANCE. Release it with free(). Without importances,
 * `weights` becomes NULL. */
clq_status clqi_importances_prepare(const clq_quantize_options *options, uint64_t columns, float **weights,
                                    clq_error *error);

#endif
