/* The weighted error of each candidate grid. */
#include "ops/rounding/descriptors.h"

_Static_assert(sizeof(search_arguments) == sizeof(clqi_weighted_search), "layout");

enum {
    VALUES,
    LINE_OF_COLUMN,
    COLUMN_WEIGHTS,
    GRIDS,
    COSTS
};

enum {
    TOGETHER = 32,
};

static void plan_vectors(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_weighted_search *problem = parameters;
    (void)device;
    (void)tunables;
    const clqi_grids *grids = &problem->grids;
    plan->launches[0] = clqi_launch_alone("weighted_search", (grids->candidates + TOGETHER - 1) / TOGETHER *
                                                                 grids->runs * grids->lanes / CLQI_VECTOR_LANES);
}

static void plan_scalars(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_weighted_search *problem = parameters;
    plan->launches[0] = clqi_launch_grouped("weighted_search", clqi_step_count(&problem->grids), device, tunables[0]);
}

static const clqi_variant variants[] = {
    {
        .name = "weighted_search.vector_per_item",
        .source = "rounding/weighted_search.cl",
        .options = "-DLANES=16 -DTOGETHER=32",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = clqi_grids_fill_vectors,
        .plan = plan_vectors,
    },
    {
        .name = "weighted_search.portable",
        .source = "rounding/weighted_search.cl",
        .options = "-DLANES=1 -DTOGETHER=1",
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 128, {64, 128, 256}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_weighted_search *p = parameters;
    operands[VALUES] =
        clqi_matrix_operand("values", CLQI_READ, (clqi_lines){0, p->stride}, p->columns, p->grids.lanes, sizeof(float));
    operands[LINE_OF_COLUMN] = clqi_array_operand("line_of_column", CLQI_READ, p->columns, sizeof(uint32_t));
    operands[COLUMN_WEIGHTS] = clqi_array_operand("column_weights", CLQI_READ, p->columns, sizeof(float));
    operands[GRIDS] = clqi_grid_operand(&p->grids);
    operands[COSTS] = clqi_array_operand("costs", CLQI_WRITE, clqi_step_count(&p->grids), sizeof(float));
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(clqi_weighted_search));
}

static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    return clqi_float_outputs_agree(&clqi_weighted_search_operation, parameters, actual, expected, mismatch);
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_weighted_search *problem = parameters;
    const clqi_search_arrays arrays = {data[VALUES], data[LINE_OF_COLUMN], data[COLUMN_WEIGHTS], data[GRIDS]};
    for (int64_t index = 0; index < clqi_step_count(&problem->grids); index++)
        ((float *)data[COSTS])[index] = clqi_candidate_error(problem, &arrays, index);
    return true;
}

static void foresee(const void *parameters, const void *const *data, clqi_sampler *sampler)
{
    const clqi_weighted_search *problem = parameters;
    const clqi_search_arrays arrays = {data[VALUES], data[LINE_OF_COLUMN], data[COLUMN_WEIGHTS], data[GRIDS]};
    const int64_t count = clqi_step_count(&problem->grids);
    for (int64_t turn = 0; turn <= count >> 14 && turn < 16; turn++) {
        const int64_t index = clqi_pick_any(sampler, count);
        clqi_expect_float(sampler, COSTS, index, clqi_candidate_error(problem, &arrays, index));
    }
}

typedef struct shape {
    int64_t lanes, columns, run_columns, candidates;
    bool has_offsets;
    uint32_t pattern;
} shape;

static bool make_case(shape s, uint32_t kind, uint32_t variety, clqi_case *result)
{
    const clqi_weighted_search problem = {
        .grids = {s.candidates, (s.columns + s.run_columns - 1) / s.run_columns, s.lanes, s.has_offsets,
                  .levels = clqi_example_levels(kind, variety)},
        .columns = s.columns,
        .run_columns = s.run_columns,
        .stride = s.lanes + 16,
    };
    return clqi_make_case(result, &problem, sizeof problem, s.pattern, "%s-%" PRId64 "x%" PRId64 "-by-%" PRId64,
                          clqi_level_kind_name(kind), s.lanes, s.columns, s.run_columns);
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index <= CLQI_LEVELS_TABLE && make_case((shape){16, 16, 16, .candidates = 2}, index, 0, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const shape shapes[] = {
        {32, 37, 16, 3, false, CLQI_WHOLE}, {16, 20, 20, 2, true, CLQI_WHOLE},
        {16, 8, 2, 2, true, CLQI_TINY},     {16, 3, 3, TOGETHER + 1, false, CLQI_ORDINARY},
        {16, 4, 2, 2, true, CLQI_HUGE},     {3, 5, 4, 2, false, CLQI_ORDINARY},
    };
    return index < CLQI_COUNT(shapes) &&
           make_case(shapes[index], ((const clqi_grids *)like)->levels.kind, index, result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((shape){256, 4096, 128, .candidates = 16}, CLQI_LEVELS_INTEGER, 0, result);
}

static void fill(const clqi_case *problem, void *const *data)
{
    clqi_fill_operands(&clqi_weighted_search_operation, problem, data);
    clqi_fill_permutation(data[LINE_OF_COLUMN], ((const clqi_weighted_search *)problem->parameters)->columns,
                          problem->seed);
}

/* A trial divides, clips, rounds, multiplies, subtracts and adds a weighted square. */
static clqi_cost cost(const void *parameters)
{
    const clqi_weighted_search *p = parameters;
    return (clqi_cost){.bytes =
                           (uint64_t)(p->columns * p->grids.lanes + 2 * clqi_step_count(&p->grids)) * sizeof(float),
                       .operations = (uint64_t)(10 * p->columns * p->grids.lanes * p->grids.candidates)};
}

const clqi_operation clqi_weighted_search_operation = {
    .name = "weighted_search",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 5,
    .operands = describe_operands,
    .build_options = clqi_grid_build_options,
    .argument_bytes = sizeof(search_arguments),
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
