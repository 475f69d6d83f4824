#include "ops/quantization/arrange.h"

#include <inttypes.h>

#include "base/size.h"
#include "kernels_cl/arrange/arguments.h"
#include "ops/quantization/hard_values.h"
#include "ops/quantization/problem.h"
#include "reference/layouts.h"

enum {
    SOURCE,
    TARGET,
    SAMPLE_TURNS = 16,
};

static const struct {
    const char *name;
    uint32_t piece_bytes;
} permutations[] = {
    [CLQI_NZ_CODES] = {"nz-codes", 32},
    [CLQI_NZ_SCALES] = {"nz-scales", 2},
    [CLQI_SWIZZLED_SCALES] = {"swizzled-scales", 4},
};

static uint64_t arranged_bytes(const clqi_arrangement *problem)
{
    return clqi_padded_rows(problem) * clqi_padded_columns(problem);
}

static void plan_pieces(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                        clqi_launch_plan *plan)
{
    (void)tunables;
    const clqi_arrangement *problem = parameters;
    plan->launches[0] = (clqi_launch){"arrange",
                                      {arranged_bytes(problem) / permutations[problem->permutation].piece_bytes},
                                      {clqi_any_work_group(device)}};
}

static const clqi_variant variants[] = {
    {.name = "arrange.piece_per_item", .source = "arrange/piece_per_item.cl", .plan = plan_pieces},
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_arrangement *problem = parameters;
    const uint64_t plain = problem->rows * problem->columns;
    operands[SOURCE] = (clqi_operand){"source", CLQI_READ, problem->is_undone ? arranged_bytes(problem) : plain, 1};
    operands[TARGET] = (clqi_operand){"target", CLQI_WRITE, problem->is_undone ? plain : arranged_bytes(problem), 1};
}

static void build_options(const void *parameters, clqi_text *options)
{
    clqi_text_append(options, "-DPIECE=%u",
                     permutations[((const clqi_arrangement *)parameters)->permutation].piece_bytes);
}

static void fill_arguments(const void *parameters, void *arguments)
{
    const clqi_arrangement *problem = parameters;
    *(arrangement *)arguments = (arrangement){problem->rows, problem->columns, clqi_padded_rows(problem),
                                              clqi_padded_columns(problem), problem->is_undone};
}

static bool reference(const void *parameters, void *const *data)
{
    clqi_reference_arrange(parameters, data[SOURCE], data[TARGET]);
    return true;
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const clqi_arrangement *problem = parameters;
    for (uint32_t turn = 0; turn < SAMPLE_TURNS; turn++) {
        const uint64_t plain = clqi_sampler_pick(sampler, turn, problem->rows * problem->columns);
        const uint64_t arranged = clqi_arranged_index(problem, plain / problem->columns, plain % problem->columns);
        const uint64_t from = problem->is_undone ? arranged : plain;
        const uint64_t to = problem->is_undone ? plain : arranged;
        const uint8_t *source = clqi_sampler_fetch(sampler, SOURCE, from, 1);
        const uint8_t *target = clqi_sampler_fetch(sampler, TARGET, to, 1);
        if (!source || !target)
            continue;
        *mismatch = (clqi_mismatch){"target", to, target[to], source[from]};
        if (target[to] != source[from])
            return false;
    }
    return true;
}

static bool make_case(clqi_arrangement problem, clqi_case *result)
{
    *(clqi_arrangement *)result->parameters = problem;
    clqi_text_append(&result->name, "%s%s-%" PRIu64 "x%" PRIu64, problem.is_undone ? "from-" : "",
                     permutations[problem.permutation].name, problem.rows, problem.columns);
    return true;
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index < CLQI_COUNT(permutations) &&
           make_case((clqi_arrangement){(clqi_permutation)index, 16, 64, false}, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const uint64_t shapes[][2] = {{1, 1}, {130, 7}, {17, 70}};
    return index / 2 < CLQI_COUNT(shapes) &&
           make_case((clqi_arrangement){((const clqi_arrangement *)like)->permutation, shapes[index / 2][0],
                                        shapes[index / 2][1], index % 2},
                     result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index < CLQI_COUNT(permutations) &&
           make_case((clqi_arrangement){(clqi_permutation)index, 16384, index == CLQI_NZ_CODES ? 4096 : 512, false},
                     result);
}

static void fill(const clqi_case *problem, void *const *data)
{
    clqi_operand operands[2];
    describe_operands(problem->parameters, operands);
    clqi_fill_random_bytes(data[SOURCE], operands[SOURCE].bytes, problem->seed);
}

static clqi_cost cost(const void *parameters)
{
    const clqi_arrangement *problem = parameters;
    return (clqi_cost){.bytes = problem->rows * problem->columns + arranged_bytes(problem)};
}

const clqi_operation clqi_arrange_operation = {
    .name = "arrange",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 2,
    .operands = describe_operands,
    .build_options = build_options,
    .argument_bytes = sizeof(arrangement),
    .arguments = fill_arguments,
    .reference = reference,
    .sample_agrees = sample_agrees,
    .program_case = program_case,
    .hard_case = hard_case,
    .bench_case = bench_case,
    .fill = fill,
    .cost = cost,
};
