/* Problems and data for checking and timing the integer operations: the generators of clqi_operation. */
#ifndef CLQI_OPS_CONVOLUTION_CASES_H
#define CLQI_OPS_CONVOLUTION_CASES_H

#include "dispatch/operation.h"

/* clqi_case.pattern */
enum {
    CLQI_CONV_SYMMETRIC,  /* full-range values; no weight needs the sums of rows */
    CLQI_CONV_ASYMMETRIC, /* weight zero points too */
    CLQI_CONV_EXTREME,    /* every value at an end of its range, and biases that wrap */
    CLQI_CONV_ROUNDING,   /* multipliers that give ties, subnormals and infinities */
    CLQI_CONV_PATTERN_COUNT,
};

bool clqi_gemm_program_case(uint32_t index, clqi_case *result);
bool clqi_gemm_hard_case(const void *like, uint32_t index, clqi_case *result);
bool clqi_gemm_bench_case(uint32_t index, clqi_case *result);
clq_status clqi_gemm_requested_case(const clqi_request *request, clqi_case *result, clq_error *error);

bool clqi_conv_program_case(uint32_t index, clqi_case *result);
bool clqi_conv_hard_case(const void *like, uint32_t index, clqi_case *result);
bool clqi_conv_bench_case(uint32_t index, clqi_case *result);
clq_status clqi_conv_requested_case(const clqi_request *request, clqi_case *result, clq_error *error);

void clqi_conv_fill(const clqi_case *problem, void *const *data);

#endif
