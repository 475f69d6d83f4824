/* The gguf_quantize operation: its variants and its descriptor. */
#include "base/size.h"
#include "kernels_cl/gguf/arguments.h"
#include "ops/gguf/cases.h"
#include "ops/quantization/problem.h"

#define PORTABLE_WORK_GROUP 8
#define TEXT_OF(number) #number
#define OPTION(name, number) "-D" #name "=" TEXT_OF(number)

enum {
    /* The scalar reference is some hundred times slower than a kernel. */
    BLOCKS_PER_CHECKED_BLOCK = 1 << 13,
    LEAST_TURNS = 3,
    MOST_TURNS = 64,
};

static void plan_stretches(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                           clqi_launch_plan *plan)
{
    (void)device;
    const clqi_gguf_problem *problem = parameters;
    plan->launches[0] = (clqi_launch){"quantize", {clqi_divide_up(problem->rows * problem->columns, tunables[0])}, {1}};
}

static void plan_runs(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                      clqi_launch_plan *plan)
{
    (void)device;
    const clqi_gguf_problem *problem = parameters;
    plan->launches[0] =
        (clqi_launch){"quantize", {problem->rows * problem->columns / problem->type->run_values}, {tunables[0]}};
}

static void plan_portable(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                          clqi_launch_plan *plan)
{
    (void)tunables;
    plan->launches[0] = (clqi_launch){
        "quantize", {clqi_gguf_block_count(parameters)}, {clqi_min(device->max_work_group, PORTABLE_WORK_GROUP)}};
}

static const clqi_variant variants[] = {
    {
        .name = "gguf_quantize.block_per_lane",
        .source = "gguf_quantize/block_per_lane.cl",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .plan = plan_stretches,
        .tunables = {{"VALUES_PER_ITEM", 1 << 14, {1 << 12, 1 << 14, 1 << 16}}},
    },
    {
        .name = "gguf_quantize.run_per_item",
        .source = "gguf_quantize/run_per_item.cl",
        .prefers = CLQI_PREFERS_GPU,
        .runs_on = clqi_runs_large_work_groups,
        .plan = plan_runs,
        .tunables = {{"WORK_GROUP", 64, {32, 64, 96}}},
    },
    {
        .name = "gguf_quantize.portable",
        .source = "gguf_quantize/portable.cl",
        .options = OPTION(LARGEST_WORK_GROUP, PORTABLE_WORK_GROUP),
        .plan = plan_portable,
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_gguf_problem *problem = parameters;
    const uint64_t importances = problem->has_importances ? problem->columns : 0;
    clqi_gguf_operands(problem, operands);
    operands[CLQI_GGUF_IMPORTANCES] =
        (clqi_operand){"importances", CLQI_READ, importances * sizeof(float), sizeof(float)};
    operands[CLQI_GGUF_OUT_OF_RANGE] =
        (clqi_operand){"out_of_range", CLQI_READ_WRITE, sizeof(uint32_t), sizeof(uint32_t)};
}

static uint64_t first_column(const clqi_gguf_problem *problem, uint64_t block)
{
    return block * problem->type->info.block_values % problem->columns;
}

/* `values` and `bytes` are the block's own, and `importances` the whole row's. */
static bool encode(const clqi_gguf_problem *problem, uint64_t block, const void *values, const float *importances,
                   uint8_t *bytes)
{
    return clqi_gguf_encode_block(problem->type, values, problem->dtype,
                                  problem->has_importances ? importances + first_column(problem, block) : NULL, bytes);
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_gguf_problem *problem = parameters;
    const clq_gguf_type *info = &problem->type->info;
    const uint64_t value_bytes = info->block_values * clq_dtype_size(problem->dtype);
    for (uint64_t block = 0; block < clqi_gguf_block_count(problem); block++)
        if (!encode(problem, block, (const char *)data[CLQI_GGUF_VALUES] + block * value_bytes,
                    data[CLQI_GGUF_IMPORTANCES], (uint8_t *)data[CLQI_GGUF_BLOCKS] + block * info->block_bytes))
            *(uint32_t *)data[CLQI_GGUF_OUT_OF_RANGE] = 1;
    return true;
}

/* Once a value is refused, the blocks are undefined. */
static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    const uint32_t flags[2] = {*(uint32_t *)actual[CLQI_GGUF_OUT_OF_RANGE],
                               *(uint32_t *)expected[CLQI_GGUF_OUT_OF_RANGE]};
    if (!flags[0] && !flags[1])
        return clqi_outputs_agree(&clqi_gguf_quantize_operation, parameters, actual, expected, mismatch);
    *mismatch = (clqi_mismatch){"out_of_range", 0, flags[0], flags[1]};
    return flags[0] == flags[1];
}

static bool block_agrees(const clqi_gguf_problem *problem, clqi_sampler *sampler, uint64_t block,
                         clqi_mismatch *mismatch)
{
    const clq_gguf_type *info = &problem->type->info;
    const float *importances =
        clqi_sampler_fetch(sampler, CLQI_GGUF_IMPORTANCES, first_column(problem, block) * sizeof(float),
                           info->block_values * sizeof(float));
    const void *values;
    const uint8_t *actual;
    if (!clqi_gguf_fetch_block(problem, sampler, block, &values, &actual) || !importances)
        return true;
    uint8_t expected[CLQI_GGUF_MAX_BLOCK_BYTES];
    if (!encode(problem, block, values, importances, expected)) {
        *mismatch = (clqi_mismatch){"out_of_range", 0, 0, 1};
        return false;
    }
    clqi_operand operands[CLQI_GGUF_BLOCKS + 1];
    clqi_gguf_operands(problem, operands);
    return clqi_bytes_agree(&operands[CLQI_GGUF_BLOCKS], block * info->block_bytes, actual, expected, info->block_bytes,
                            mismatch);
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const uint32_t *is_refused = clqi_sampler_fetch(sampler, CLQI_GGUF_OUT_OF_RANGE, 0, sizeof *is_refused);
    /* The caller looks for that value itself, and fails either way. */
    if (is_refused && *is_refused)
        return true;
    const uint64_t count = clqi_gguf_block_count(parameters);
    const uint64_t turns = clqi_min(clqi_max(count / BLOCKS_PER_CHECKED_BLOCK, LEAST_TURNS), MOST_TURNS);
    for (uint32_t turn = 0; turn < turns; turn++)
        if (!block_agrees(parameters, sampler, clqi_sampler_pick(sampler, turn, count), mismatch))
            return false;
    return true;
}

const clqi_operation clqi_gguf_quantize_operation = {
    .name = "gguf_quantize",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = CLQI_GGUF_OUT_OF_RANGE + 1,
    .operands = describe_operands,
    .build_options = clqi_gguf_build_options,
    .argument_bytes = sizeof(gguf_arguments),
    .arguments = clqi_gguf_fill_arguments,
    .reference = reference,
    .agrees = agrees,
    .sample_agrees = sample_agrees,
    .program_case = clqi_gguf_program_case,
    .hard_case = clqi_gguf_hard_case,
    .bench_case = clqi_gguf_bench_case,
    .requested_case = clqi_gguf_requested_case,
    .fill = clqi_gguf_fill_values,
    .cost = clqi_gguf_cost,
};
