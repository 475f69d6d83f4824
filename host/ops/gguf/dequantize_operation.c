/* The gguf_dequantize operation: its variants and its descriptor. */
#include "base/size.h"
#include "kernels_cl/gguf/arguments.h"
#include "ops/gguf/cases.h"
#include "ops/quantization/problem.h"

enum {
    BLOCKS_PER_CHECKED_BLOCK = 1 << 13,
    LEAST_TURNS = 3,
    MOST_TURNS = 64,
};

static uint64_t count_of(const clqi_gguf_problem *problem)
{
    return problem->rows * problem->columns;
}

static void plan_stretches(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                           clqi_launch_plan *plan)
{
    (void)device;
    plan->launches[0] = (clqi_launch){"dequantize", {clqi_divide_up(count_of(parameters), tunables[0])}, {1}};
}

static void plan_octets(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                        clqi_launch_plan *plan)
{
    plan->launches[0] =
        (clqi_launch){"dequantize", {count_of(parameters) / 8}, {clqi_min(tunables[0], device->max_work_group)}};
}

static void plan_portable(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                          clqi_launch_plan *plan)
{
    (void)tunables;
    plan->launches[0] = (clqi_launch){"dequantize", {count_of(parameters)}, {clqi_any_work_group(device)}};
}

static const clqi_variant variants[] = {
    {
        .name = "gguf_dequantize.stretch_per_item",
        .source = "gguf_dequantize/stretch_per_item.cl",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .plan = plan_stretches,
        .tunables = {{"VALUES_PER_ITEM", 1 << 17, {1 << 15, 1 << 17, 1 << 19}}},
    },
    {
        .name = "gguf_dequantize.octet_per_item",
        .source = "gguf_dequantize/octet_per_item.cl",
        .prefers = CLQI_PREFERS_GPU,
        .alignment = 16,
        .plan = plan_octets,
        .tunables = {{"WORK_GROUP", 256, {64, 128, 256}}},
    },
    {
        .name = "gguf_dequantize.portable",
        .source = "gguf_dequantize/portable.cl",
        .plan = plan_portable,
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    clqi_gguf_operands(parameters, operands);
    operands[CLQI_GGUF_VALUES].access = CLQI_WRITE;
    operands[CLQI_GGUF_BLOCKS].access = CLQI_READ;
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_gguf_problem *problem = parameters;
    const clq_gguf_type *info = &problem->type->info;
    const uint64_t value_bytes = info->block_values * clq_dtype_size(problem->dtype);
    for (uint64_t block = 0; block < clqi_gguf_block_count(problem); block++)
        clqi_gguf_decode_block(problem->type, (const uint8_t *)data[CLQI_GGUF_BLOCKS] + block * info->block_bytes,
                               problem->dtype, (char *)data[CLQI_GGUF_VALUES] + block * value_bytes);
    return true;
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const clqi_gguf_problem *problem = parameters;
    const uint64_t value_bytes = problem->type->info.block_values * clq_dtype_size(problem->dtype);
    const uint64_t count = clqi_gguf_block_count(problem);
    const uint64_t turns = clqi_min(clqi_max(count / BLOCKS_PER_CHECKED_BLOCK, LEAST_TURNS), MOST_TURNS);
    clqi_operand operands[CLQI_GGUF_BLOCKS + 1];
    clqi_gguf_operands(problem, operands);
    for (uint32_t turn = 0; turn < turns; turn++) {
        const uint64_t block = clqi_sampler_pick(sampler, turn, count);
        const void *actual;
        const uint8_t *bytes;
        float expected[CLQI_GGUF_MAX_BLOCK_VALUES];
        if (!clqi_gguf_fetch_block(problem, sampler, block, &actual, &bytes))
            continue;
        clqi_gguf_decode_block(problem->type, bytes, problem->dtype, expected);
        if (!clqi_bytes_agree(&operands[CLQI_GGUF_VALUES], block * value_bytes, actual, expected, value_bytes,
                              mismatch))
            return false;
    }
    return true;
}

const clqi_operation clqi_gguf_dequantize_operation = {
    .name = "gguf_dequantize",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = CLQI_GGUF_BLOCKS + 1,
    .operands = describe_operands,
    .build_options = clqi_gguf_build_options,
    .argument_bytes = sizeof(gguf_arguments),
    .arguments = clqi_gguf_fill_arguments,
    .reference = reference,
    .sample_agrees = sample_agrees,
    .program_case = clqi_gguf_program_case,
    .hard_case = clqi_gguf_hard_case,
    .bench_case = clqi_gguf_bench_case,
    .requested_case = clqi_gguf_requested_case,
    .fill = clqi_gguf_fill_blocks,
    .cost = clqi_gguf_cost,
};
