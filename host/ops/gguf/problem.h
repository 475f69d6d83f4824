/* What the operations gguf_quantize and gguf_dequantize share. Their parameters are a clqi_gguf_problem. */
#ifndef CLQI_OPS_GGUF_PROBLEM_H
#define CLQI_OPS_GGUF_PROBLEM_H

#include "dispatch/operation.h"
#include "reference/gguf/search.h"

typedef struct clqi_gguf_problem {
    const clqi_gguf_type *type;
    clq_dtype dtype; /* of the unquantized values */
    uint64_t rows, columns;
    bool has_importances;
} clqi_gguf_problem;

/* gguf_dequantize has only the first two. */
enum {
    CLQI_GGUF_VALUES,
    CLQI_GGUF_BLOCKS,
    CLQI_GGUF_IMPORTANCES,  /* one for each column, from clqi_importances_prepare() */
    CLQI_GGUF_OUT_OF_RANGE, /* a uint32_t that starts as 0 */
};

extern const clqi_operation clqi_gguf_quantize_operation;
extern const clqi_operation clqi_gguf_dequantize_operation;

static inline uint64_t clqi_gguf_block_count(const clqi_gguf_problem *problem)
{
    return problem->rows * (problem->columns / problem->type->info.block_values);
}

/* Of the values and of the blocks, as gguf_quantize sees them. */
void clqi_gguf_operands(const clqi_gguf_problem *problem, clqi_operand *operands);

void clqi_gguf_build_options(const void *parameters, clqi_text *options);
void clqi_gguf_fill_arguments(const void *parameters, void *arguments);
clqi_cost clqi_gguf_cost(const void *parameters);

/* Brings block number `block` of the values and of the blocks to the host. Returns false if they are not there yet. */
bool clqi_gguf_fetch_block(const clqi_gguf_problem *problem, clqi_sampler *sampler, uint64_t block, const void **values,
                           const uint8_t **bytes);

#endif
