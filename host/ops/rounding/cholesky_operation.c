/* One panel of Cholesky's factorization. */
#include "ops/rounding/descriptors.h"

_Static_assert(sizeof(cholesky_arguments) == sizeof(clqi_cholesky_panel), "layout");

enum {
    MATRIX,
    HAS_FAILED
};

static void plan_vectors(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_cholesky_panel *problem = parameters;
    (void)device;
    (void)tunables;
    plan->launches[0] = clqi_launch_alone("factor_block", 1);
    plan->launches[1] = clqi_launch_alone("factor_columns", (problem->size - problem->count) / CLQI_VECTOR_LANES);
}

static void plan_scalars(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_cholesky_panel *problem = parameters;
    const uint32_t workers = (uint32_t)clqi_min(CLQI_PANEL, device->max_work_group);
    plan->launches[0] = clqi_launch_grouped("factor_block", workers, device, workers);
    plan->launches[1] = clqi_launch_grouped("factor_columns", problem->size - problem->count, device, tunables[0]);
}

static bool fills_vectors(const void *parameters)
{
    const clqi_cholesky_panel *problem = parameters;
    return (problem->size - problem->count) % CLQI_VECTOR_LANES == 0;
}

static const clqi_variant variants[] = {
    {
        .name = "cholesky.vector_per_item",
        .source = "rounding/cholesky.cl",
        .options = "-DLANES=16 -DIS_STAGED=0",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = fills_vectors,
        .plan = plan_vectors,
    },
    {
        .name = "cholesky.local_panel",
        .source = "rounding/cholesky.cl",
        .options = "-DLANES=1 -DIS_STAGED=1",
        .prefers = CLQI_PREFERS_GPU,
        .runs_on = clqi_runs_large_work_groups,
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 64, {32, 64, 128}}},
    },
    {
        .name = "cholesky.portable",
        .source = "rounding/cholesky.cl",
        .options = "-DLANES=1 -DIS_STAGED=0",
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 64, {32, 64, 128}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_cholesky_panel *p = parameters;
    operands[MATRIX] = clqi_matrix_operand("matrix", CLQI_READ_WRITE, p->matrix, p->size, p->size, sizeof(float));
    operands[HAS_FAILED] = clqi_array_operand("has_failed", CLQI_READ_WRITE, 1, sizeof(uint32_t));
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(clqi_cholesky_panel));
}

static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    return clqi_float_outputs_agree(&clqi_cholesky_operation, parameters, actual, expected, mismatch);
}

static bool reference(const void *parameters, void *const *data)
{
    *(uint32_t *)data[HAS_FAILED] |= !clqi_reference_cholesky(parameters, data[MATRIX]);
    return true;
}

/* Any column needs the block before it, so this takes only as many rows as it picks. */
static void foresee(const void *parameters, const void *const *data, clqi_sampler *sampler)
{
    clqi_cholesky_panel problem = *(const clqi_cholesky_panel *)parameters;
    problem.count = 1 + clqi_pick_any(sampler, problem.count);
    clqi_cholesky_column block[CLQI_PANEL + 1] = {0};
    for (int64_t column = 0; column < problem.count; column++)
        clqi_cholesky_column_of(&problem, data[MATRIX], block, column, &block[column]);
    const int64_t column = clqi_pick_any(sampler, problem.size);
    clqi_cholesky_column *result = &block[CLQI_PANEL];
    clqi_cholesky_column_of(&problem, data[MATRIX], block, column, result);
    for (int64_t row = 0; row < problem.count && row <= column; row++) {
        clqi_expect_float(sampler, MATRIX, clqi_index(problem.matrix, row, column), result->upper[row]);
        if (row < column)
            clqi_expect_float(sampler, MATRIX, clqi_index(problem.matrix, column, row), result->lower[row]);
    }
}

typedef struct shape {
    int64_t size, count;
    uint32_t pattern;
} shape;

static bool make_case(shape s, clqi_case *result)
{
    const clqi_cholesky_panel problem = {s.size, s.count, {16, s.size + 16}, .least_pivot = 0x1p-100F};
    return clqi_make_case(result, &problem, sizeof problem, s.pattern, "%" PRId64 "-rows-of-%" PRId64, s.count, s.size);
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((shape){48, 32, CLQI_ORDINARY}, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const shape shapes[] = {{1, 1, CLQI_ORDINARY}, {64, 32, CLQI_ORDINARY}, {39, 7, CLQI_TINY},
                                   {25, 9, CLQI_WHOLE},   {20, 4, CLQI_HUGE},      {83, 5, CLQI_ORDINARY}};
    (void)like;
    return index < CLQI_COUNT(shapes) && make_case(shapes[index], result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((shape){2048, CLQI_PANEL, CLQI_ORDINARY}, result);
}

/* The other patterns have pivots that fail. */
static void fill(const clqi_case *problem, void *const *data)
{
    const clqi_cholesky_panel *p = (const clqi_cholesky_panel *)problem->parameters;
    clqi_fill_operands(&clqi_cholesky_operation, problem, data);
    for (int64_t i = 0; problem->pattern <= CLQI_TINY && i < p->count; i++)
        ((float *)data[MATRIX])[clqi_index(p->matrix, i, i)] += 2 * CLQI_PANEL;
    *(uint32_t *)data[HAS_FAILED] = 0;
}

static clqi_cost cost(const void *parameters)
{
    const clqi_cholesky_panel *problem = parameters;
    const uint64_t elements = (uint64_t)(problem->size * problem->count);
    return (clqi_cost){.bytes = 3 * elements * sizeof(float), .operations = elements * (uint64_t)problem->count};
}

const clqi_operation clqi_cholesky_operation = {
    .name = "cholesky",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 2,
    .operands = describe_operands,
    .argument_bytes = sizeof(cholesky_arguments),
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
