/* The sampling checks of quantize and dequantize: a few groups' scales, and a stretch of each one's values. */
#ifndef CLQI_OPS_QUANTIZATION_SAMPLING_H
#define CLQI_OPS_QUANTIZATION_SAMPLING_H

#include "ops/quantization/problem.h"

bool clqi_quantize_sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch);
bool clqi_dequantize_sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch);

#endif
