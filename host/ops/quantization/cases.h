/* The case generators of quantize and dequantize; dispatch/operation.h says what each is for. */
#ifndef CLQI_OPS_QUANTIZATION_CASES_H
#define CLQI_OPS_QUANTIZATION_CASES_H

#include "ops/quantization/problem.h"

bool clqi_quantize_program_case(uint32_t index, clqi_case *result);
bool clqi_quantize_hard_case(const void *like, uint32_t index, clqi_case *result);
bool clqi_quantize_bench_case(uint32_t index, clqi_case *result);
clq_status clqi_quantize_requested_case(const clqi_request *request, clqi_case *result, clq_error *error);

bool clqi_dequantize_program_case(uint32_t index, clqi_case *result);
bool clqi_dequantize_hard_case(const void *like, uint32_t index, clqi_case *result);
bool clqi_dequantize_bench_case(uint32_t index, clqi_case *result);
clq_status clqi_dequantize_requested_case(const clqi_request *request, clqi_case *result, clq_error *error);

/* Dequantization has no rule or arithmetic, and its scales are always given. */
void clqi_turn_into_dequantization(clqi_quantization *problem);

#endif
