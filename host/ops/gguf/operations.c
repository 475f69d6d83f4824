#include "ops/operations.h"

#include "ops/gguf/problem.h"

const clqi_operation *const clqi_gguf_operations[] = {
    &clqi_gguf_quantize_operation,
    &clqi_gguf_dequantize_operation,
    NULL,
};
