/* The integer operations. Their parameters are a clqi_conv, and their operands those of problem.h. */
#ifndef CLQI_OPS_CONVOLUTION_INTEGER_H
#define CLQI_OPS_CONVOLUTION_INTEGER_H

#include "dispatch/operation.h"

extern const clqi_operation clqi_gemm_operation;
extern const clqi_operation clqi_conv_operation;

#endif
