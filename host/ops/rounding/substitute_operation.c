/* One panel of a triangular solve. */
#include "ops/rounding/descriptors.h"

_Static_assert(sizeof(substitution_arguments) == sizeof(clqi_substitution), "layout");

enum {
    FACTOR,
    VALUES
};

static void plan_vectors(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_substitution *problem = parameters;
    (void)device;
    (void)tunables;
    plan->launches[0] = clqi_launch_alone("substitute", problem->lanes / CLQI_VECTOR_LANES);
}

static void plan_scalars(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_substitution *problem = parameters;
    plan->launches[0] = clqi_launch_grouped("substitute", problem->lanes, device, tunables[0]);
}

static bool fills_vectors(const void *parameters)
{
    const clqi_substitution *problem = parameters;
    return problem->lanes % CLQI_VECTOR_LANES == 0;
}

static const clqi_variant variants[] = {
    {
        .name = "substitute.vector_per_item",
        .source = "rounding/substitute.cl",
        .options = "-DLANES=16 -DIS_STAGED=0",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = fills_vectors,
        .plan = plan_vectors,
    },
    {
        .name = "substitute.local_panel",
        .source = "rounding/substitute.cl",
        .options = "-DLANES=1 -DIS_STAGED=1",
        .prefers = CLQI_PREFERS_GPU,
        .runs_on = clqi_runs_large_work_groups,
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 64, {32, 64, 128}}},
    },
    {
        .name = "substitute.portable",
        .source = "rounding/substitute.cl",
        .options = "-DLANES=1 -DIS_STAGED=0",
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 64, {32, 64, 128}}},
    },
};

static int64_t lines_reached(const clqi_substitution *problem)
{
    return problem->first_line + (problem->direction > 0 ? problem->count : 1);
}

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_substitution *p = parameters;
    const int64_t lines = lines_reached(p);
    operands[FACTOR] =
        clqi_matrix_operand("factor", CLQI_READ, (clqi_lines){0, p->factor_stride}, lines, lines, sizeof(float));
    operands[VALUES] =
        clqi_matrix_operand("values", CLQI_READ_WRITE, (clqi_lines){0, p->stride}, lines, p->lanes, sizeof(float));
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(clqi_substitution));
}

static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    return clqi_float_outputs_agree(&clqi_substitute_operation, parameters, actual, expected, mismatch);
}

static int64_t index_of(const clqi_substitution *problem, int64_t turn, int64_t lane)
{
    return (problem->first_line + turn * problem->direction) * problem->stride + lane;
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_substitution *problem = parameters;
    for (int64_t lane = 0; lane < problem->lanes; lane++) {
        float solution[CLQI_PANEL];
        clqi_substitute_lane(problem, data[FACTOR], data[VALUES], lane, solution);
        for (int64_t i = 0; i < problem->count; i++)
            ((float *)data[VALUES])[index_of(problem, i, lane)] = solution[i];
    }
    return true;
}

static void foresee(const void *parameters, const void *const *data, clqi_sampler *sampler)
{
    const clqi_substitution *problem = parameters;
    const int64_t lane = clqi_pick_any(sampler, problem->lanes);
    float solution[CLQI_PANEL];
    clqi_substitute_lane(problem, data[FACTOR], data[VALUES], lane, solution);
    for (int64_t i = 0; i < problem->count; i++)
        clqi_expect_float(sampler, VALUES, index_of(problem, i, lane), solution[i]);
}

typedef struct shape {
    int64_t first_line, count, lanes, direction;
    uint32_t pattern;
} shape;

static bool make_case(shape s, clqi_case *result)
{
    const clqi_substitution problem = {s.first_line, s.count, s.lanes, s.direction, 48, s.lanes + 16};
    return clqi_make_case(result, &problem, sizeof problem, s.pattern, "%" PRId64 "x%" PRId64 "-%s", s.count, s.lanes,
                          s.direction > 0 ? "up" : "down");
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((shape){0, 32, 16, 1, CLQI_ORDINARY}, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const shape shapes[] = {{0, 1, 1, 1, CLQI_ORDINARY},
                                   {3, 32, 32, 1, CLQI_ORDINARY},
                                   {35, 32, 16, -1, CLQI_ORDINARY},
                                   {4, 5, 48, -1, CLQI_TINY},
                                   {1, 3, 70, 1, CLQI_WHOLE}};
    (void)like;
    return index < CLQI_COUNT(shapes) && make_case(shapes[index], result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((shape){0, CLQI_PANEL, 4096, 1, CLQI_ORDINARY}, result);
}

static void fill(const clqi_case *problem, void *const *data)
{
    const clqi_substitution *p = (const clqi_substitution *)problem->parameters;
    clqi_fill_operands(&clqi_substitute_operation, problem, data);
    clqi_tame_factor(data[FACTOR], lines_reached(p), p->factor_stride);
}

static clqi_cost cost(const void *parameters)
{
    const clqi_substitution *problem = parameters;
    const uint64_t elements = (uint64_t)(problem->lanes * problem->count);
    return (clqi_cost){.bytes = 2 * elements * sizeof(float), .operations = elements * (uint64_t)problem->count};
}

const clqi_operation clqi_substitute_operation = {
    .name = "substitute",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 2,
    .operands = describe_operands,
    .argument_bytes = sizeof(substitution_arguments),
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
