#include "ops/operations.h"
#include "ops/calibration/histogram.h"
#include "ops/calibration/threshold.h"

const clqi_operation *const clqi_calibration_operations[] = {&clqi_histogram_operation, &clqi_threshold_operation,
                                                             NULL};
