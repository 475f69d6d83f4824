/* Lines of codes to the rows layout. */
#include "ops/rounding/descriptors.h"

_Static_assert(sizeof(packing_arguments) == sizeof(clqi_code_packing), "layout");

enum {
    CODES,
    LINE_OF_COLUMN,
    PACKED
};

enum {
    PATCH = 64,
};

static int64_t row_bytes(const clqi_code_packing *problem)
{
    return (problem->columns * problem->code_bits + 7) / 8;
}

static int64_t row_octets(const clqi_code_packing *problem)
{
    return (problem->columns + 7) / 8;
}

static void plan_patches(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_code_packing *problem = parameters;
    (void)device;
    (void)tunables;
    plan->launches[0] = clqi_launch_alone("pack_codes", (problem->rows + PATCH - 1) / PATCH *
                                                            ((row_octets(problem) + PATCH - 1) / PATCH));
}

static void plan_scalars(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    const clqi_code_packing *problem = parameters;
    plan->launches[0] = clqi_launch_grouped("pack_codes", problem->rows * row_octets(problem), device, tunables[0]);
}

static const clqi_variant variants[] = {
    {
        .name = "pack_codes.patch_per_item",
        .source = "rounding/pack_codes.cl",
        .options = "-DPATCH=64",
        .prefers = CLQI_PREFERS_CPU,
        .plan = plan_patches,
    },
    {
        .name = "pack_codes.portable",
        .source = "rounding/pack_codes.cl",
        .options = "-DPATCH=1",
        .plan = plan_scalars,
        .tunables = {{"WORK_GROUP", 256, {64, 128, 256}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_code_packing *p = parameters;
    operands[CODES] = clqi_matrix_operand("codes", CLQI_READ, (clqi_lines){0, p->stride}, p->columns, p->rows, 1);
    operands[LINE_OF_COLUMN] = clqi_array_operand("line_of_column", CLQI_READ, p->columns, sizeof(uint32_t));
    operands[PACKED] = clqi_array_operand("packed", CLQI_WRITE, p->rows * row_bytes(p), 1);
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(clqi_code_packing));
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_code_packing *problem = parameters;
    uint8_t *packed = data[PACKED];
    for (int64_t row = 0; row < problem->rows; row++)
        for (int64_t byte = 0; byte < row_bytes(problem); byte++)
            *packed++ = clqi_packed_byte(problem, data[CODES], data[LINE_OF_COLUMN], row, byte);
    return true;
}

static void foresee(const void *parameters, const void *const *data, clqi_sampler *sampler)
{
    const clqi_code_packing *problem = parameters;
    for (int turn = 0; turn < 16; turn++) {
        const int64_t row = clqi_pick_any(sampler, problem->rows);
        const int64_t byte = clqi_pick_any(sampler, row_bytes(problem));
        clqi_sampler_expect(sampler, PACKED, (uint64_t)(row * row_bytes(problem) + byte),
                            clqi_packed_byte(problem, data[CODES], data[LINE_OF_COLUMN], row, byte));
    }
}

static bool make_case(clqi_code_packing problem, clqi_case *result)
{
    return clqi_make_case(result, &problem, sizeof problem, CLQI_ORDINARY, "%" PRIu32 "-bit-%" PRId64 "x%" PRId64,
                          problem.code_bits, problem.rows, problem.columns);
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((clqi_code_packing){2, 2, 2, 8, 0}, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const clqi_code_packing problems[] = {
        {1, 1, 16, 4, 8}, {66, 7, 80, 8, 128}, {5, 131, 5, 4, 8}, {3, 531, 4, 3, 4}, {2, 13, 2, 7, 0}};
    (void)like;
    return index < CLQI_COUNT(problems) && make_case(problems[index], result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((clqi_code_packing){1024, 4096, 1040, 4, 0}, result);
}

static void fill(const clqi_case *problem, void *const *data)
{
    clqi_fill_operands(&clqi_pack_codes_operation, problem, data);
    clqi_fill_permutation(data[LINE_OF_COLUMN], ((const clqi_code_packing *)problem->parameters)->columns,
                          problem->seed);
}

static clqi_cost cost(const void *parameters)
{
    const clqi_code_packing *problem = parameters;
    return (clqi_cost){.bytes = (uint64_t)(problem->rows * (problem->columns + row_bytes(problem)))};
}

const clqi_operation clqi_pack_codes_operation = {
    .name = "pack_codes",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 3,
    .operands = describe_operands,
    .argument_bytes = sizeof(packing_arguments),
    .arguments = fill_arguments,
    .reference = reference,
    .foresee = foresee,
    .program_case = program_case,
    .hard_case = hard_case,
    .bench_case = bench_case,
    .fill = fill,
    .cost = cost,
};
