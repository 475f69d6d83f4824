/* A permuted or transposed copy of a matrix, in f32. */
#include "ops/rounding/descriptors.h"

_Static_assert(sizeof(gathering_arguments) == sizeof(clqi_gathering), "layout");

enum {
    SOURCE,
    LINE_MAP,
    LANE_MAP,
    TARGET
};

enum {
    PATCH = 64,
};

static void plan_patches(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_gathering *problem = parameters;
    (void)device;
    (void)tunables;
    plan->launches[0] =
        clqi_launch_alone("gather", (problem->lines + PATCH - 1) / PATCH * ((problem->lanes + PATCH - 1) / PATCH));
}

static void plan_scalars(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_gathering *problem = parameters;
    plan->launches[0] = clqi_launch_grouped("gather", problem->lines * problem->lanes, device, tunables[0]);
}

static const clqi_variant variants[] = {
    {
        .name = "gather.patch_per_item",
        .source = "rounding/gather.cl",
        .options = "-DPATCH=64",
        .prefers = CLQI_PREFERS_CPU,
        .plan = plan_patches,
    },
    {
        .name = "gather.portable",
        .source = "rounding/gather.cl",
        .options = "-DPATCH=1",
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 256, {64, 128, 256}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_gathering *p = parameters;
    operands[SOURCE] = clqi_matrix_operand("source", CLQI_READ, p->source, p->transposes ? p->source_lanes : p->lines,
                                           p->transposes ? p->lines : p->source_lanes, clq_dtype_size(p->dtype));
    operands[LINE_MAP] = clqi_array_operand("line_map", CLQI_READ, p->maps_lines ? p->lines : 0, sizeof(uint32_t));
    operands[LANE_MAP] =
        clqi_array_operand("lane_map", CLQI_READ, p->maps_lanes ? p->source_lanes : 0, sizeof(uint32_t));
    operands[TARGET] = clqi_matrix_operand("target", CLQI_READ_WRITE, p->target, p->lines, p->lanes, sizeof(float));
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(clqi_gathering));
}

static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    return clqi_float_outputs_agree(&clqi_gather_operation, parameters, actual, expected, mismatch);
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_gathering *problem = parameters;
    for (int64_t line = 0; line < problem->lines; line++)
        for (int64_t lane = 0; lane < problem->lanes; lane++)
            ((float *)data[TARGET])[clqi_gathering_place(problem, data[LINE_MAP], line, lane)] =
                clqi_gathering_element(problem, data[SOURCE], data[LINE_MAP], data[LANE_MAP], line, lane);
    return true;
}

static void foresee(const void *parameters, const void *const *data, clqi_sampler *sampler)
{
    const clqi_gathering *problem = parameters;
    for (int turn = 0; turn < 8; turn++) {
        const int64_t line = clqi_pick_any(sampler, problem->lines);
        const int64_t lane = clqi_pick_any(sampler, problem->lanes);
        clqi_expect_float(sampler, TARGET, clqi_gathering_place(problem, data[LINE_MAP], line, lane),
                          clqi_gathering_element(problem, data[SOURCE], data[LINE_MAP], data[LANE_MAP], line, lane));
    }
}

static bool make_case(clqi_gathering problem, clqi_case *result)
{
    problem.source = (clqi_lines){3, (problem.transposes ? problem.lines : problem.source_lanes) + 1};
    problem.target = (clqi_lines){16, problem.lanes + 16};
    return clqi_make_case(result, &problem, sizeof problem, CLQI_TINY * problem.is_symmetric,
                          "%s-%" PRId64 "x%" PRId64 "%s", clq_dtype_name(problem.dtype), problem.lines, problem.lanes,
                          problem.transposes ? "-transposed" : "");
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((clqi_gathering){2, 2, 2, .dtype = CLQ_F32}, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const clqi_gathering problems[] = {
        {5, 1, 1, .dtype = CLQ_F32},
        {3, 70, 0, .dtype = CLQ_F32},
        {67, 32, 21, .dtype = CLQ_BF16, .maps_lines = 1, .transposes = 1},
        {9, 66, 66, .dtype = CLQ_F16, .maps_lanes = 1, .transposes = 1},
        {66, 66, 66, .diagonal = 0x1p-128F, .dtype = CLQ_F32, .maps_lines = 1, .maps_lanes = 1, .is_symmetric = 1,
         .is_upper = 1},
        {70, 80, 67, .dtype = CLQ_BF16, .maps_lines = 1, .transposes = 1, .scatters = 1},
        {64, 64, 64, .dtype = CLQ_F32, .transposes = 1},
        {10, 10, 10, .dtype = CLQ_F32, .is_symmetric = 1},
    };
    (void)like;
    return index < CLQI_COUNT(problems) && make_case(problems[index], result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((clqi_gathering){4096, 1024, 1024, .dtype = CLQ_BF16, .maps_lines = 1,
                                                    .transposes = 1, .scatters = 1},
                                   result);
}

static void fill(const clqi_case *problem, void *const *data)
{
    const clqi_gathering *p = (const clqi_gathering *)problem->parameters;
    clqi_fill_operands(&clqi_gather_operation, problem, data);
    clqi_fill_permutation(data[LINE_MAP], p->maps_lines ? p->lines : 0, problem->seed);
    clqi_fill_permutation(data[LANE_MAP], p->maps_lanes ? p->source_lanes : 0, problem->seed);
}

static clqi_cost cost(const void *parameters)
{
    const clqi_gathering *p = parameters;
    return (clqi_cost){.bytes = (uint64_t)(p->lines * p->source_lanes) * clq_dtype_size(p->dtype) +
                                (uint64_t)(p->lines * p->lanes) * sizeof(float)};
}

const clqi_operation clqi_gather_operation = {
    .name = "gather",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 4,
    .operands = describe_operands,
    .argument_bytes = sizeof(gathering_arguments),
    .arguments = fill_arguments,
    .reference = reference,
    .agrees = agrees,
    .foresee = foresee,
    .program_case = program_case,
    .hard_case = hard_case,
    .bench_case = bench_case,
    .fill = fill,
    .cost = cost,
};
