/* The problems on which the kernels for GGUF's types are tested and timed, and their data. */
#ifndef CLQI_OPS_GGUF_CASES_H
#define CLQI_OPS_GGUF_CASES_H

#include "ops/gguf/problem.h"

typedef enum clqi_gguf_pattern {
    CLQI_GGUF_GAUSSIAN = 0,
    CLQI_GGUF_HARD = 1,    /* each block and each run is of another kind; to decode, any bytes at all */
    CLQI_GGUF_REFUSED = 2, /* one value is out of range */
} clqi_gguf_pattern;

bool clqi_gguf_program_case(uint32_t index, clqi_case *result);
bool clqi_gguf_hard_case(const void *like, uint32_t index, clqi_case *result);
bool clqi_gguf_bench_case(uint32_t index, clqi_case *result);
clq_status clqi_gguf_requested_case(const clqi_request *request, clqi_case *result, clq_error *error);

void clqi_gguf_fill_values(const clqi_case *problem, void *const *data);
void clqi_gguf_fill_blocks(const clqi_case *problem, void *const *data);

#endif
