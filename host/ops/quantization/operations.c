#include "ops/operations.h"

const clqi_operation *const clqi_quantization_operations[] = {NULL};
