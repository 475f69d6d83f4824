/* A weighted sum of two matrices of any float dtype, with a factor for each line. */
#include "ops/rounding/descriptors.h"

_Static_assert(sizeof(combination_arguments) == sizeof(clqi_combination), "layout");

enum {
    LEFT,
    RIGHT,
    LINE_FACTORS,
    TARGET,
    NOT_FINITE
};

enum {
    SPAN = 4096,
};

static void plan_vectors(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_combination *problem = parameters;
    (void)device;
    (void)tunables;
    plan->launches[0] = clqi_launch_alone("combine", problem->lines * ((problem->lanes + SPAN - 1) / SPAN));
}

static void plan_scalars(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_combination *problem = parameters;
    plan->launches[0] = clqi_launch_grouped("combine", problem->lines * problem->lanes, device, tunables[0]);
}

static bool fills_vectors(const void *parameters)
{
    const clqi_combination *problem = parameters;
    return problem->lanes % CLQI_VECTOR_LANES == 0;
}

static const clqi_variant variants[] = {
    {
        .name = "combine.vector_per_item",
        .source = "rounding/combine.cl",
        .options = "-DLANES=16 -DSPAN=4096",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = fills_vectors,
        .plan = plan_vectors,
    },
    {
        .name = "combine.portable",
        .source = "rounding/combine.cl",
        .options = "-DLANES=1 -DSPAN=1",
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 256, {64, 128, 256}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_combination *p = parameters;
    operands[LEFT] = clqi_matrix_operand("left", CLQI_READ, p->left, p->lines, p->lanes, clq_dtype_size(p->left_dtype));
    operands[RIGHT] =
        clqi_matrix_operand("right", CLQI_READ, p->right, p->lines, p->lanes, clq_dtype_size(p->right_dtype));
    operands[LINE_FACTORS] = clqi_array_operand("line_factors", CLQI_READ, p->first_line_factor + p->lines,
                                                clq_dtype_size(p->line_factor_dtype));
    operands[TARGET] = clqi_matrix_operand("target", CLQI_READ_WRITE, p->target, p->lines, p->lanes, sizeof(float));
    operands[NOT_FINITE] = clqi_array_operand("not_finite", CLQI_READ_WRITE, 1, sizeof(uint32_t));
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(clqi_combination));
}

static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    return clqi_float_outputs_agree(&clqi_combine_operation, parameters, actual, expected, mismatch);
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_combination *problem = parameters;
    for (int64_t line = 0; line < problem->lines; line++)
        for (int64_t lane = 0; lane < problem->lanes; lane++) {
            const float value =
                clqi_combination_element(problem, data[LEFT], data[RIGHT], data[LINE_FACTORS], line, lane);
            ((float *)data[TARGET])[clqi_index(problem->target, line, lane)] = value;
            *(uint32_t *)data[NOT_FINITE] |= (clqi_f32_bits(value) & ~CLQI_F32_SIGN) >= CLQI_F32_INFINITY;
        }
    return true;
}

static void foresee(const void *parameters, const void *const *data, clqi_sampler *sampler)
{
    const clqi_combination *problem = parameters;
    for (int turn = 0; turn < 8; turn++) {
        const int64_t line = clqi_pick_any(sampler, problem->lines);
        const int64_t lane = clqi_pick_any(sampler, problem->lanes);
        clqi_expect_float(sampler, TARGET, clqi_index(problem->target, line, lane),
                          clqi_combination_element(problem, data[LEFT], data[RIGHT], data[LINE_FACTORS], line, lane));
    }
}

typedef struct shape {
    int64_t lines, lanes;
    clq_dtype left, right, line_factors;
    uint32_t pattern;
} shape;

static bool make_case(shape s, clqi_case *result)
{
    const clqi_combination problem = {
        .lines = s.lines,
        .lanes = s.lanes,
        .left = {1, s.lanes},
        .right = {0, s.lanes + 3},
        .target = {16, s.lanes + 16},
        .first_line_factor = 2,
        .left_factor = 0.75F,
        .right_factor = -1.1F,
        .left_dtype = s.left,
        .right_dtype = s.right,
        .line_factor_dtype = s.line_factors,
    };
    return clqi_make_case(result, &problem, sizeof problem, s.pattern, "%s-%" PRId64 "x%" PRId64,
                          clq_dtype_name(s.left), s.lines, s.lanes);
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((shape){2, 16, .left = CLQ_F32}, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const shape shapes[] = {
        {1, 1, .left = CLQ_F32},
        {9, 32, CLQ_F32, CLQ_F32, CLQ_F32, CLQI_TINY},
        {3, 48, CLQ_F32, CLQ_F32, CLQ_F32, CLQI_HUGE},
        {5, 64, CLQ_F16, CLQ_BF16, CLQ_F16, CLQI_ORDINARY},
        {7, 19, CLQ_BF16, CLQ_F16, CLQ_BF16, CLQI_ORDINARY},
        {2, SPAN + 16, .left = CLQ_F32},
    };
    (void)like;
    return index < CLQI_COUNT(shapes) && make_case(shapes[index], result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((shape){1024, 4096, CLQ_F32, CLQ_F32, CLQ_F32, CLQI_ORDINARY}, result);
}

static void fill(const clqi_case *problem, void *const *data)
{
    clqi_fill_operands(&clqi_combine_operation, problem, data);
    *(uint32_t *)data[NOT_FINITE] = 0;
}

static clqi_cost cost(const void *parameters)
{
    const clqi_combination *p = parameters;
    return (clqi_cost){.bytes = (uint64_t)(p->lines * p->lanes) *
                                (clq_dtype_size(p->left_dtype) + clq_dtype_size(p->right_dtype) + sizeof(float))};
}

const clqi_operation clqi_combine_operation = {
    .name = "combine",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 5,
    .operands = describe_operands,
    .argument_bytes = sizeof(combination_arguments),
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
