/* What the quantize and dequantize operations share. Their parameters are a clqi_quantization. */
#ifndef CLQI_OPS_QUANTIZATION_PROBLEM_H
#define CLQI_OPS_QUANTIZATION_PROBLEM_H

#include "dispatch/operation.h"
#include "kernels_cl/common/quantization_arguments.h"
#include "reference/quantization.h"

enum {
    CLQI_VALUES,
    CLQI_CODES,
    CLQI_SCALES,
    CLQI_ZERO_POINTS,
    CLQI_NOT_FINITE, /* quantize only: a uint32_t that starts as 0 */
};

extern const clqi_operation clqi_quantize_operation;
extern const clqi_operation clqi_dequantize_operation;

/* The first four, as quantize sees them. */
void clqi_quantization_operands(const clqi_quantization *problem, clqi_operand *operands);
void clqi_quantization_build_options(const void *parameters, clqi_text *options);
void clqi_quantization_fill_arguments(const void *parameters, void *arguments);
clqi_cost clqi_quantization_cost(const void *parameters);

/* `group_count` is 0 unless the groups are rectangles of a matrix whose rows of codes each start on a byte. */
quantization_arguments clqi_quantization_arguments(const clqi_quantization *problem);

bool clqi_has_rectangles_in_multiples_of(const clqi_quantization *problem, uint64_t columns);

/* The vector kernels have no emulation of exact arithmetic, and use clang's extensions. */
bool clqi_runs_vector_kernels(const clqi_traits *device);
bool clqi_runs_large_work_groups(const clqi_traits *device);

/* A work-group size for kernels that take any. */
uint64_t clqi_any_work_group(const clqi_traits *device);

static inline clqi_quantized_arrays clqi_arrays_of(void *const *data)
{
    return (clqi_quantized_arrays){data[CLQI_CODES], data[CLQI_SCALES], data[CLQI_ZERO_POINTS]};
}

#endif
