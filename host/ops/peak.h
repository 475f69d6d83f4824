/* Multiplying and adding 8-bit integers with no memory traffic: the speed that GEMM is measured against. */
#ifndef CLQI_OPS_PEAK_H
#define CLQI_OPS_PEAK_H

#include "dispatch/operation.h"

extern const clqi_operation clqi_peak_operation;

#endif
