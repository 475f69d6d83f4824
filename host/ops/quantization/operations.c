#include "ops/operations.h"

#include "ops/quantization/arrange.h"
#include "ops/quantization/extremes.h"
#include "ops/quantization/problem.h"

const clqi_operation *const clqi_quantization_operations[] = {
    &clqi_quantize_operation, &clqi_dequantize_operation, &clqi_extremes_operation, &clqi_arrange_operation, NULL,
};
