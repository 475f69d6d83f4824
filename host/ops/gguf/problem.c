#include "ops/gguf/problem.h"

#include "kernels_cl/gguf/arguments.h"
#include "reference/floats.h"

_Static_assert(LEVELS_INTEGERS == CLQI_GGUF_INTEGERS && LEVELS_IQ4 == CLQI_GGUF_IQ4 && LEVELS_FP4 == CLQI_GGUF_FP4,
               "levels");
_Static_assert(SCALING_F16 == CLQI_GGUF_F16 && SCALING_TWO_LEVEL == CLQI_GGUF_TWO_LEVEL &&
                   SCALING_E8M0 == CLQI_GGUF_E8M0 && SCALING_E4M3 == CLQI_GGUF_E4M3,
               "scalings");

void clqi_gguf_operands(const clqi_gguf_problem *problem, clqi_operand *operands)
{
    const uint32_t value_bytes = (uint32_t)clq_dtype_size(problem->dtype);
    operands[CLQI_GGUF_VALUES] =
        (clqi_operand){"values", CLQI_READ, problem->rows * problem->columns * value_bytes, value_bytes};
    operands[CLQI_GGUF_BLOCKS] =
        (clqi_operand){"codes", CLQI_WRITE, clqi_gguf_block_count(problem) * problem->type->info.block_bytes, 1};
}

void clqi_gguf_build_options(const void *parameters, clqi_text *options)
{
    const clqi_gguf_problem *problem = parameters;
    clqi_text_append(options, "-DFLOAT_TYPE=%d -DLEVELS=%d -DHAS_MINIMUM=%d", problem->dtype, problem->type->levels,
                     problem->type->has_minimum);
}

static gguf_fields fields_argument(clqi_gguf_fields fields)
{
    if (fields.bits == 0)
        return (gguf_fields){0};
    return (gguf_fields){fields.offset, fields.bits, (unsigned)__builtin_ctz(fields.span),
                         (unsigned)__builtin_ctz(8 / fields.bits)};
}

static gguf_integers integers_argument(const clqi_gguf_integers *integers)
{
    const bool is_signed_byte = integers->low.bits == 8 && integers->least < 0;
    return (gguf_integers){
        .least = integers->least,
        .greatest = integers->greatest,
        .bias = is_signed_byte ? INT8_MIN : integers->least,
        .flip = is_signed_byte ? 0x80 : 0,
        .low = fields_argument(integers->low),
        .high = fields_argument(integers->high),
    };
}

void clqi_gguf_fill_arguments(const void *parameters, void *arguments)
{
    const clqi_gguf_problem *problem = parameters;
    const clqi_gguf_type *type = problem->type;
    *(gguf_arguments *)arguments = (gguf_arguments){
        .block_count = clqi_gguf_block_count(problem),
        .blocks_per_row = problem->columns / type->info.block_values,
        .block_values = type->info.block_values,
        .block_bytes = type->info.block_bytes,
        .run_values = type->run_values,
        .run_count = clqi_gguf_run_count(type),
        .scaling = type->scaling,
        .d_offset = type->d_offset,
        .m_offset = type->m_offset,
        .codes = integers_argument(&type->codes),
        .scales = integers_argument(&type->scales),
        .largest_value_bits = clqi_f32_bits(clqi_gguf_largest_value(type)),
        .has_importances = problem->has_importances,
        .first_reach = type->effort.first_reach,
        .reach_stride = type->effort.reach_stride,
        .trials = type->effort.trials,
        .refinements = type->effort.refinements,
        .scale_tries = type->effort.scale_tries,
        .minimum_tries = type->effort.minimum_tries,
    };
}

clqi_cost clqi_gguf_cost(const void *parameters)
{
    clqi_operand operands[CLQI_GGUF_BLOCKS + 1];
    clqi_gguf_operands(parameters, operands);
    return (clqi_cost){.bytes = operands[CLQI_GGUF_VALUES].bytes + operands[CLQI_GGUF_BLOCKS].bytes};
}

bool clqi_gguf_fetch_block(const clqi_gguf_problem *problem, clqi_sampler *sampler, uint64_t block, const void **values,
                           const uint8_t **bytes)
{
    const uint64_t value_bytes = problem->type->info.block_values * clq_dtype_size(problem->dtype);
    const uint64_t block_bytes = problem->type->info.block_bytes;
    const char *all_values = clqi_sampler_fetch(sampler, CLQI_GGUF_VALUES, block * value_bytes, value_bytes);
    const uint8_t *all_bytes = clqi_sampler_fetch(sampler, CLQI_GGUF_BLOCKS, block * block_bytes, block_bytes);
    if (!all_values || !all_bytes)
        return false;
    *values = all_values + block * value_bytes;
    *bytes = all_bytes + block * block_bytes;
    return true;
}
