#include "ops/operations.h"

const clqi_operation *const clqi_convolution_operations[] = {NULL};
