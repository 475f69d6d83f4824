/* The dequantize operation: its variants and its descriptor. */
#include "base/size.h"
#include "kernels_cl/common/stretches.h"
#include "ops/quantization/cases.h"
#include "ops/quantization/hard_values.h"
#include "ops/quantization/sampling.h"
#include "reference/quantize.h"

static uint64_t count_of(const void *parameters)
{
    return clqi_value_count(&((const clqi_quantization *)parameters)->geometry);
}

static bool has_rectangles_of_vectors(const void *parameters)
{
    return clqi_has_rectangles_in_multiples_of(parameters, 16);
}

static bool has_wide_rectangles(const void *parameters)
{
    return clqi_quantization_arguments(parameters).group_columns >= 16;
}

static bool has_rectangles_of_octets(const void *parameters)
{
    return clqi_has_rectangles_in_multiples_of(parameters, 8);
}

static void plan_items(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                       clqi_launch_plan *plan)
{
    (void)device;
    const quantization_arguments shape = clqi_quantization_arguments(parameters);
    stretch_plan stretches;
    plan_stretches(&shape, tunables[0], 1, &stretches);
    plan->launches[0] = (clqi_launch){"dequantize", {stretches.items}, {1}};
}

static void plan_octets(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                        clqi_launch_plan *plan)
{
    plan->launches[0] =
        (clqi_launch){"dequantize", {count_of(parameters) / 8}, {clqi_min(tunables[0], device->max_work_group)}};
}

static void plan_portable(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                          clqi_launch_plan *plan)
{
    (void)tunables;
    plan->launches[0] = (clqi_launch){"dequantize", {count_of(parameters)}, {clqi_any_work_group(device)}};
}

static const clqi_variant variants[] = {
    {
        .name = "dequantize.stretch_per_item",
        .source = "dequantize/stretch_per_item.cl",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .accepts = has_wide_rectangles,
        .released_accepts = has_rectangles_of_vectors,
        .plan = plan_items,
        .tunables = {{"VALUES_PER_ITEM", 1 << 17, {1 << 15, 1 << 17, 1 << 19}}},
    },
    {
        .name = "dequantize.octet_per_item",
        .source = "dequantize/octet_per_item.cl",
        .prefers = CLQI_PREFERS_GPU,
        .alignment = 16,
        .accepts = has_rectangles_of_octets,
        .plan = plan_octets,
        .tunables = {{"WORK_GROUP", 256, {64, 128, 256}}},
    },
    {
        .name = "dequantize.portable",
        .source = "dequantize/portable.cl",
        .plan = plan_portable,
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    clqi_quantization_operands(parameters, operands);
    operands[CLQI_VALUES].access = CLQI_WRITE;
    operands[CLQI_CODES].access = CLQI_READ;
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_quantized_arrays arrays = clqi_arrays_of(data);
    clqi_reference_dequantize(parameters, &arrays, data[CLQI_VALUES]);
    return true;
}

static void fill(const clqi_case *problem, void *const *data)
{
    const clqi_quantized_arrays arrays = clqi_arrays_of(data);
    clqi_fill_quantized((const clqi_quantization *)problem->parameters, problem->pattern, problem->seed, &arrays);
}

const clqi_operation clqi_dequantize_operation = {
    .name = "dequantize",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = CLQI_ZERO_POINTS + 1,
    .operands = describe_operands,
    .build_options = clqi_quantization_build_options,
    .argument_bytes = sizeof(quantization_arguments),
    .arguments = clqi_quantization_fill_arguments,
    .reference = reference,
    .sample_agrees = clqi_dequantize_sample_agrees,
    .program_case = clqi_dequantize_program_case,
    .hard_case = clqi_dequantize_hard_case,
    .bench_case = clqi_dequantize_bench_case,
    .requested_case = clqi_dequantize_requested_case,
    .fill = fill,
    .cost = clqi_quantization_cost,
};
