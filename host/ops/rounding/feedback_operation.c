/* One panel of rounding with error feedback. */
#include "ops/rounding/descriptors.h"

_Static_assert(sizeof(feedback_arguments) == sizeof(clqi_feedback), "layout");

enum {
    FACTOR,
    WEIGHTS,
    SUMS,
    RUN_OF_LINE,
    GRIDS,
    ERRORS,
    CODES,
    CHOICES
};

static void plan_vectors(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_feedback *problem = parameters;
    (void)device;
    (void)tunables;
    plan->launches[0] = clqi_launch_alone("feedback", problem->grids.lanes / CLQI_VECTOR_LANES);
}

static void plan_scalars(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_feedback *problem = parameters;
    plan->launches[0] = clqi_launch_grouped("feedback", problem->grids.lanes, device, tunables[0]);
}

static const clqi_variant variants[] = {
    {
        .name = "feedback.vector_per_item",
        .source = "rounding/feedback.cl",
        .options = "-DLANES=16 -DIS_STAGED=0",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = clqi_grids_fill_vectors,
        .plan = plan_vectors,
    },
    {
        .name = "feedback.local_panel",
        .source = "rounding/feedback.cl",
        .options = "-DLANES=1 -DIS_STAGED=1",
        .prefers = CLQI_PREFERS_GPU,
        .runs_on = clqi_runs_large_work_groups,
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 32, {32, 64, 128}}},
    },
    {
        .name = "feedback.portable",
        .source = "rounding/feedback.cl",
        .options = "-DLANES=1 -DIS_STAGED=0",
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 32, {32, 64, 128}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_feedback *p = parameters;
    const int64_t lines = p->first_line + 1, lanes = p->grids.lanes;
    const clqi_lines tile = {0, p->stride};
    operands[FACTOR] =
        clqi_matrix_operand("factor", CLQI_READ, (clqi_lines){0, p->factor_stride}, lines, lines, sizeof(float));
    operands[WEIGHTS] = clqi_matrix_operand("weights", CLQI_READ, tile, lines, lanes, sizeof(float));
    operands[SUMS] = clqi_matrix_operand("sums", CLQI_READ, tile, lines, lanes, sizeof(float));
    operands[RUN_OF_LINE] = clqi_array_operand("run_of_line", CLQI_READ, lines, sizeof(uint32_t));
    operands[GRIDS] = clqi_grid_operand(&p->grids);
    operands[ERRORS] = clqi_matrix_operand("errors", CLQI_READ_WRITE, tile, lines, lanes, sizeof(float));
    operands[CODES] = clqi_matrix_operand("codes", CLQI_READ_WRITE, tile, lines, lanes, 1);
    operands[CHOICES] =
        clqi_array_operand("choices", CLQI_READ_WRITE, p->grids.candidates > 1 ? p->grids.runs * lanes : 0, 1);
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(clqi_feedback));
}

static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    return clqi_float_outputs_agree(&clqi_feedback_operation, parameters, actual, expected, mismatch);
}

static int64_t choice_index(const clqi_feedback *problem, const clqi_feedback_arrays *arrays, int64_t turn,
                            int64_t lane)
{
    return arrays->run_of_line[problem->first_line - turn] * problem->grids.lanes + lane;
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_feedback *problem = parameters;
    const clqi_feedback_arrays arrays = {data[FACTOR], data[WEIGHTS], data[SUMS], data[RUN_OF_LINE], data[GRIDS]};
    for (int64_t lane = 0; lane < problem->grids.lanes; lane++) {
        clqi_rounded_lane rounded;
        clqi_round_lane(problem, &arrays, lane, &rounded);
        for (int64_t i = 0; i < problem->count; i++) {
            const int64_t index = (problem->first_line - i) * problem->stride + lane;
            ((float *)data[ERRORS])[index] = rounded.errors[i];
            ((uint8_t *)data[CODES])[index] = rounded.codes[i];
            if (problem->grids.candidates > 1)
                ((uint8_t *)data[CHOICES])[choice_index(problem, &arrays, i, lane)] = rounded.choices[i];
        }
    }
    return true;
}

static void foresee(const void *parameters, const void *const *data, clqi_sampler *sampler)
{
    const clqi_feedback *problem = parameters;
    const clqi_feedback_arrays arrays = {data[FACTOR], data[WEIGHTS], data[SUMS], data[RUN_OF_LINE], data[GRIDS]};
    const int64_t lane = clqi_pick_any(sampler, problem->grids.lanes);
    clqi_rounded_lane rounded;
    clqi_round_lane(problem, &arrays, lane, &rounded);
    for (int64_t i = 0; i < problem->count; i++) {
        const int64_t index = (problem->first_line - i) * problem->stride + lane;
        clqi_expect_float(sampler, ERRORS, index, rounded.errors[i]);
        clqi_sampler_expect(sampler, CODES, (uint64_t)index, rounded.codes[i]);
        if (problem->grids.candidates > 1 && i % problem->run_lines == 0)
            clqi_sampler_expect(sampler, CHOICES, (uint64_t)choice_index(problem, &arrays, i, lane),
                                rounded.choices[i]);
    }
}

typedef struct shape {
    int64_t lanes, count, run_lines, candidates;
    bool has_offsets;
    uint32_t pattern;
} shape;

static bool make_case(shape s, uint32_t kind, uint32_t variety, clqi_case *result)
{
    const clqi_feedback problem = {
        .grids = {s.candidates, 4, s.lanes, s.has_offsets, .levels = clqi_example_levels(kind, variety)},
        .first_line = s.count + 1,
        .count = s.count,
        .run_lines = s.run_lines,
        .factor_stride = 48,
        .stride = s.lanes + 16,
    };
    return clqi_make_case(result, &problem, sizeof problem, s.pattern, "%s-%" PRId64 "x%" PRId64 "-on-%" PRId64,
                          clqi_level_kind_name(kind), s.lanes, s.count, s.candidates);
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index <= CLQI_LEVELS_TABLE && make_case((shape){16, 32, 32, .candidates = 1}, index, 0, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const shape shapes[] = {
        {16, 32, 32, 1, false, CLQI_ORDINARY}, {16, 12, 6, 2, true, CLQI_ORDINARY}, {32, 4, 2, 3, false, CLQI_WHOLE},
        {32, 3, 3, 1, true, CLQI_WHOLE},       {32, 4, 1, 2, false, CLQI_TINY},     {16, 4, 2, 3, true, CLQI_HUGE},
        {35, 2, 2, 1, true, CLQI_TINY},
    };
    return index < CLQI_COUNT(shapes) &&
           make_case(shapes[index], ((const clqi_grids *)like)->levels.kind, index, result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    static const shape shapes[] = {
        [CLQI_LEVELS_INTEGER] = {4096, 32, 32, .candidates = 1},
        [CLQI_LEVELS_MINIFLOAT] = {4096, 32, 16, .candidates = 9},
    };
    return index < CLQI_COUNT(shapes) && make_case(shapes[index], index, 0, result);
}

static void fill(const clqi_case *problem, void *const *data)
{
    const clqi_feedback *p = (const clqi_feedback *)problem->parameters;
    clqi_fill_operands(&clqi_feedback_operation, problem, data);
    clqi_tame_factor(data[FACTOR], p->first_line + 1, p->factor_stride);
    for (int64_t i = 0; i <= p->first_line; i++)
        ((uint32_t *)data[RUN_OF_LINE])[p->first_line - i] =
            (uint32_t)((p->grids.candidates > 1 ? i / p->run_lines : i) * 3 % p->grids.runs);
}

static clqi_cost cost(const void *parameters)
{
    const clqi_feedback *p = parameters;
    const int64_t passes = p->grids.candidates > 1 ? p->grids.candidates + 1 : 1;
    const int64_t elements = p->count * p->grids.lanes;
    return (clqi_cost){.bytes = (uint64_t)elements * (3 * sizeof(float) + 1),
                       .operations = (uint64_t)(passes * elements * (p->count + 10))};
}

const clqi_operation clqi_feedback_operation = {
    .name = "feedback",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 8,
    .operands = describe_operands,
    .build_options = clqi_grid_build_options,
    .argument_bytes = sizeof(feedback_arguments),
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
