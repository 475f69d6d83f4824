#include "ops/operations.h"

const clqi_operation *const clqi_calibration_operations[] = {NULL};
