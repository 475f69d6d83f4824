/* The quantize operation: its variants and its descriptor. */
#include "base/size.h"
#include "kernels_cl/common/stretches.h"
#include "ops/quantization/cases.h"
#include "ops/quantization/hard_values.h"
#include "ops/quantization/sampling.h"
#include "reference/quantize.h"
#include "reference/scale_search.h"

_Static_assert(CLQI_SHRINK_CANDIDATES == 16, "a piece's sums and a vector each hold all candidates");

enum {
    RUN = 32,
    VECTOR = 16,
    OCTET = 8,
    LONGEST_SHORT_GROUP = 256,
    /* Work-groups that keep a large GPU busy. */
    ENOUGH_PIECES = 1024,
    /* A longer rectangle is better shared among work-groups. */
    LONGEST_RECTANGLE = 1 << 18,
};

/* The length of the groups if they are contiguous, short and in need of scales; otherwise 0. */
static uint64_t short_group_length(const clqi_quantization *problem)
{
    const quantization_arguments shape = clqi_quantization_arguments(problem);
    const bool is_contiguous = shape.group_count && shape.group_rows == 1 && shape.group_columns == shape.columns;
    return is_contiguous && shape.columns <= LONGEST_SHORT_GROUP && !problem->has_given_scales ? shape.columns : 0;
}

static bool has_plain_float_scales(const clqi_quantization *problem)
{
    return clqi_scale_format(problem) == CLQ_SCALE_FLOAT && !clqi_is_search(problem->rule);
}

/* Ragged rows with plain float scales do better as rectangles. */
static bool has_short_groups_of_runs(const void *parameters)
{
    const clqi_quantization *problem = parameters;
    const quantization_arguments shape = clqi_quantization_arguments(problem);
    if (!shape.group_count || shape.group_rows != 1 || problem->has_given_scales)
        return false;
    if (clqi_scale_format(problem) != CLQ_SCALE_FLOAT)
        return shape.group_columns == problem->scheme->info.block_columns;
    return shape.group_columns <= LONGEST_SHORT_GROUP && shape.group_columns % RUN == 0 &&
           (shape.group_columns == shape.columns || clqi_is_search(problem->rule));
}

static bool has_contiguous_groups_of_runs(const void *parameters)
{
    return short_group_length(parameters) && has_short_groups_of_runs(parameters);
}

static bool has_short_groups_of_octets(const void *parameters)
{
    const uint64_t length = short_group_length(parameters);
    return length >= 2 * OCTET && (length & (length - 1)) == 0;
}

static bool has_wide_rectangles(const void *parameters)
{
    return clqi_scale_format(parameters) == CLQ_SCALE_FLOAT &&
           clqi_quantization_arguments(parameters).group_columns >= VECTOR;
}

static bool has_plain_rectangles_of_runs(const void *parameters)
{
    return has_plain_float_scales(parameters) && clqi_quantization_arguments(parameters).group_columns >= RUN;
}

static uint64_t group_values(const clqi_quantization *problem)
{
    return clqi_group_at(&problem->geometry, 0).count;
}

static bool has_long_groups(const void *parameters)
{
    const clqi_quantization *problem = parameters;
    return clqi_scale_format(problem) == CLQ_SCALE_FLOAT && !problem->has_given_scales &&
           group_values(problem) > LONGEST_SHORT_GROUP;
}

static bool has_rectangles_of_octets(const void *parameters)
{
    const quantization_arguments shape = clqi_quantization_arguments(parameters);
    return has_plain_float_scales(parameters) && clqi_has_rectangles_in_multiples_of(parameters, OCTET) &&
           shape.group_rows * shape.group_columns <= LONGEST_RECTANGLE;
}

static bool has_groups_down_runs(const void *parameters)
{
    const clqi_quantization *problem = parameters;
    const clqi_geometry *geometry = &problem->geometry;
    return (has_plain_float_scales(problem) || clqi_scale_format(problem) == CLQ_SCALE_E8M0) &&
           !problem->has_given_scales && geometry->group[0] == 1 && geometry->group[2] == 1 &&
           geometry->extent[2] % RUN == 0 && geometry->columns % clqi_codes_in_whole_bytes(problem->element) == 0;
}

static void plan_batches(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    (void)device;
    const quantization_arguments shape = clqi_quantization_arguments(parameters);
    stretch_plan stretches;
    plan_stretches(&shape, tunables[0], VECTOR, &stretches);
    const uint64_t row_ends = shape.columns % shape.group_columns ? clqi_divide_up(shape.rows, VECTOR) : 0;
    plan->launches[0] = (clqi_launch){"quantize", {stretches.items + row_ends}, {1}};
}

static void plan_rectangles(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                            clqi_launch_plan *plan)
{
    (void)device;
    const quantization_arguments shape = clqi_quantization_arguments(parameters);
    const uint64_t groups_per_item = clqi_max(tunables[0] / (shape.group_rows * shape.group_columns), 1);
    plan->launches[0] = (clqi_launch){"quantize", {clqi_divide_up(shape.group_count, groups_per_item)}, {1}};
}

static void plan_columns(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    (void)device;
    const quantization_arguments shape = clqi_quantization_arguments(parameters);
    plan->launches[0] = (clqi_launch){
        "quantize", {shape.extent[0] * shape.groups_along[1], clqi_divide_up(shape.extent[2], tunables[0])}, {1, 1}};
}

static void plan_octets(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                        clqi_launch_plan *plan)
{
    (void)device;
    const clqi_quantization *problem = parameters;
    plan->launches[0] = (clqi_launch){"quantize", {clqi_value_count(&problem->geometry) / OCTET}, {tunables[0]}};
}

static void plan_work_groups(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                             clqi_launch_plan *plan)
{
    (void)device;
    plan->launches[0] =
        (clqi_launch){"quantize", {clqi_quantization_arguments(parameters).group_count * tunables[0]}, {tunables[0]}};
}

static uint64_t octet_count(const clqi_geometry *geometry)
{
    return clqi_value_count(geometry) / geometry->columns * clqi_divide_up(geometry->columns, OCTET);
}

static void plan_pieces(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                        clqi_launch_plan *plan)
{
    (void)device;
    const clqi_quantization *problem = parameters;
    const uint64_t groups = clqi_group_count(&problem->geometry), size = tunables[0];
    const uint64_t pieces =
        clqi_min(clqi_divide_up(group_values(problem), size * OCTET), clqi_divide_up(ENOUGH_PIECES, groups));
    clqi_launch *launch = plan->launches;
    *launch++ = (clqi_launch){"find_ranges", {groups * size, pieces}, {size, 1}};
    if (clqi_is_search(problem->rule))
        *launch++ = (clqi_launch){"sum_terms", {groups * size, pieces}, {size, 1}};
    *launch++ = (clqi_launch){"choose_scales", {groups * size, pieces}, {size, 1}};
    *launch = (clqi_launch){"encode_octets", {octet_count(&problem->geometry)}, {size}};
    plan->scratch_bytes = groups * pieces * sizeof(piece_sums);
}

static void plan_portable(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                          clqi_launch_plan *plan)
{
    (void)tunables;
    const clqi_quantization *problem = parameters;
    plan->launches[0] =
        (clqi_launch){"choose_scales", {clqi_group_count(&problem->geometry)}, {clqi_any_work_group(device)}};
    plan->launches[1] = (clqi_launch){"encode_bytes", {octet_count(&problem->geometry)}, {clqi_any_work_group(device)}};
}

static void plan_portable_by_bytes(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                                   clqi_launch_plan *plan)
{
    plan_portable(parameters, device, tunables, plan);
    plan->launches[1] = (clqi_launch){"encode_bytes", {clqi_code_bytes(parameters)}, {clqi_any_work_group(device)}};
}

static const clqi_variant variants[] = {
    {
        .name = "quantize.batch_per_item",
        .source = "quantize/batch_per_item.cl",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = has_short_groups_of_runs,
        .released_accepts = has_contiguous_groups_of_runs,
        .plan = plan_batches,
        .tunables = {{"VALUES_PER_ITEM", 1 << 17, {1 << 15, 1 << 17, 1 << 19}}},
    },
    {
        .name = "quantize.rectangle_per_item",
        .source = "quantize/rectangle_per_item.cl",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = has_wide_rectangles,
        .released_accepts = has_plain_rectangles_of_runs,
        .plan = plan_rectangles,
        .tunables = {{"VALUES_PER_ITEM", 1 << 19, {1 << 17, 1 << 19, 1 << 21}}},
    },
    {
        .name = "quantize.columns_per_item",
        .source = "quantize/columns_per_item.cl",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = has_groups_down_runs,
        .plan = plan_columns,
        .tunables = {{"COLUMNS_PER_ITEM", 2048, {512, 1024, 2048}}},
    },
    {
        .name = "quantize.octet_per_item",
        .source = "quantize/octet_per_item.cl",
        .prefers = CLQI_PREFERS_GPU,
        .alignment = 16,
        .runs_on = clqi_runs_large_work_groups,
        .accepts = has_short_groups_of_octets,
        .plan = plan_octets,
        .tunables = {{"WORK_GROUP", 256, {64, 128, 256}}},
    },
    {
        .name = "quantize.rectangle_per_work_group",
        .source = "quantize/rectangle_per_work_group.cl",
        .prefers = CLQI_PREFERS_GPU,
        .alignment = 16,
        .runs_on = clqi_runs_large_work_groups,
        .accepts = has_rectangles_of_octets,
        .plan = plan_work_groups,
        .tunables = {{"WORK_GROUP", 128, {64, 128, 256}}},
    },
    {
        .name = "quantize.pieces_per_work_group",
        .source = "quantize/pieces_per_work_group.cl",
        .prefers = CLQI_PREFERS_GPU,
        .alignment = 16,
        .uses_scratch = true,
        .runs_on = clqi_runs_large_work_groups,
        .accepts = has_long_groups,
        .plan = plan_pieces,
        .tunables = {{"WORK_GROUP", 128, {64, 128}}},
    },
    {
        .name = "quantize.portable",
        .source = "quantize/portable.cl",
        .plan = plan_portable,
        .released_plan = plan_portable_by_bytes,
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    clqi_quantization_operands(parameters, operands);
    operands[CLQI_NOT_FINITE] = (clqi_operand){"not_finite", CLQI_READ_WRITE, sizeof(uint32_t), sizeof(uint32_t)};
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_quantized_arrays arrays = clqi_arrays_of(data);
    *(uint32_t *)data[CLQI_NOT_FINITE] |= !clqi_reference_quantize(parameters, data[CLQI_VALUES], &arrays);
    return true;
}

/* Only MX defines a result for values that are not finite. */
static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    const bool is_refused = *(uint32_t *)actual[CLQI_NOT_FINITE] && *(uint32_t *)expected[CLQI_NOT_FINITE] &&
                            clqi_scale_format(parameters) != CLQ_SCALE_E8M0;
    return is_refused || clqi_outputs_agree(&clqi_quantize_operation, parameters, actual, expected, mismatch);
}

static void fill(const clqi_case *problem, void *const *data)
{
    const clqi_quantized_arrays arrays = clqi_arrays_of(data);
    clqi_fill_values((const clqi_quantization *)problem->parameters, problem->pattern, problem->seed, data[CLQI_VALUES],
                     &arrays);
    *(uint32_t *)data[CLQI_NOT_FINITE] = 0;
}

const clqi_operation clqi_quantize_operation = {
    .name = "quantize",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = CLQI_NOT_FINITE + 1,
    .operands = describe_operands,
    .build_options = clqi_quantization_build_options,
    .argument_bytes = sizeof(quantization_arguments),
    .arguments = clqi_quantization_fill_arguments,
    .reference = reference,
    .agrees = agrees,
    .sample_agrees = clqi_quantize_sample_agrees,
    .program_case = clqi_quantize_program_case,
    .hard_case = clqi_quantize_hard_case,
    .bench_case = clqi_quantize_bench_case,
    .requested_case = clqi_quantize_requested_case,
    .fill = fill,
    .cost = clqi_quantization_cost,
};
