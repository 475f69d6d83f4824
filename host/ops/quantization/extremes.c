#include "ops/quantization/extremes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/tensor.h"
#include "dispatch/dispatch.h"
#include "ops/quantization/bands.h"
#include "ops/quantization/hard_values.h"
#include "ops/quantization/problem.h"

/* The result is a range for each chunk, so that a sample of it can be checked. */
enum {
    CHUNK = 4096,
    SAMPLE_TURNS = 3,
    VALUES = 0,
    RANGES = 1,
};

typedef struct extremes {
    uint64_t count;
    clq_dtype dtype;
} extremes;

static uint64_t chunk_count(const extremes *problem)
{
    return clqi_divide_up(problem->count, CHUNK);
}

static void plan_items(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                       clqi_launch_plan *plan)
{
    (void)device;
    plan->launches[0] = (clqi_launch){"extremes", {clqi_divide_up(chunk_count(parameters), tunables[0])}, {1}};
}

static void plan_work_groups(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                             clqi_launch_plan *plan)
{
    (void)device;
    plan->launches[0] = (clqi_launch){"extremes", {chunk_count(parameters) * tunables[0]}, {tunables[0]}};
}

static const clqi_variant variants[] = {
    {
        .name = "extremes.chunks_per_item",
        .source = "extremes/chunks_per_item.cl",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = clqi_runs_vector_kernels,
        .plan = plan_items,
        .tunables = {{"CHUNKS_PER_ITEM", 64, {16, 64, 256}}},
    },
    {
        .name = "extremes.chunk_per_work_group",
        .source = "extremes/chunk_per_work_group.cl",
        .alignment = 16,
        .plan = plan_work_groups,
        .tunables = {{"WORK_GROUP", 64, {32, 64, 128}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const extremes *problem = parameters;
    const uint32_t size = (uint32_t)clq_dtype_size(problem->dtype);
    operands[VALUES] = (clqi_operand){"values", CLQI_READ, problem->count * size, size};
    operands[RANGES] =
        (clqi_operand){"ranges", CLQI_WRITE, chunk_count(problem) * sizeof(clqi_range), sizeof(uint32_t)};
}

static void build_options(const void *parameters, clqi_text *options)
{
    clqi_text_append(options, "-DFLOAT_TYPE=%d -DCHUNK=%d", ((const extremes *)parameters)->dtype, CHUNK);
}

static void fill_arguments(const void *parameters, void *arguments)
{
    *(uint64_t *)arguments = ((const extremes *)parameters)->count;
}

static clqi_group chunk_at(const extremes *problem, uint64_t number)
{
    return clqi_group_at(&(clqi_geometry){{1, 1, problem->count}, {1, 1, CHUNK}, problem->count}, number);
}

static bool reference(const void *parameters, void *const *data)
{
    const extremes *problem = parameters;
    for (uint64_t number = 0; number < chunk_count(problem); number++) {
        const clqi_group chunk = chunk_at(problem, number);
        ((clqi_range *)data[RANGES])[number] = clqi_range_of(data[VALUES], problem->dtype, &chunk);
    }
    return true;
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const extremes *problem = parameters;
    clqi_operand operands[2];
    describe_operands(parameters, operands);
    const uint64_t size = operands[VALUES].element_bytes;
    for (uint32_t turn = 0; turn < SAMPLE_TURNS; turn++) {
        const uint64_t number = clqi_sampler_pick(sampler, turn, chunk_count(problem));
        const clqi_group chunk = chunk_at(problem, number);
        const void *values = clqi_sampler_fetch(sampler, VALUES, chunk.first * size, chunk.count * size);
        const clqi_range *ranges = clqi_sampler_fetch(sampler, RANGES, number * sizeof *ranges, sizeof *ranges);
        if (!values || !ranges)
            continue;
        const clqi_range expected = clqi_range_of(values, problem->dtype, &chunk);
        if (!clqi_bytes_agree(&operands[RANGES], number * sizeof expected, &ranges[number], &expected, sizeof expected,
                              mismatch))
            return false;
    }
    return true;
}

static bool make_case(clq_dtype dtype, uint64_t count, clqi_pattern pattern, clqi_case *result)
{
    *(extremes *)result->parameters = (extremes){count, dtype};
    result->seed = count;
    result->pattern = pattern;
    clqi_text_append(&result->name, "%s-%" PRIu64, clq_dtype_name(dtype), count);
    return true;
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index < 3 && make_case((clq_dtype)(CLQ_F32 + index), CHUNK, CLQI_PATTERN_GAUSSIAN, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const uint64_t counts[] = {1, 2, 7, 45, 64, 333, CHUNK + 11};
    return index < CLQI_COUNT(counts) && make_case(((const extremes *)like)->dtype, counts[index],
                                                   index % 2 ? CLQI_PATTERN_NOT_FINITE : CLQI_PATTERN_GAUSSIAN, result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case(CLQ_BF16, 128 << 20, CLQI_PATTERN_GAUSSIAN, result);
}

static void fill(const clqi_case *made, void *const *data)
{
    const extremes *problem = (const extremes *)made->parameters;
    if (made->pattern == CLQI_PATTERN_GAUSSIAN)
        clqi_fill_gaussian(data[VALUES], problem->dtype, problem->count, made->seed);
    else
        clqi_fill_random_bytes(data[VALUES], problem->count * clq_dtype_size(problem->dtype), made->seed);
}

static clqi_cost cost(const void *parameters)
{
    clqi_operand operands[2];
    describe_operands(parameters, operands);
    return (clqi_cost){.bytes = operands[VALUES].bytes + operands[RANGES].bytes};
}

const clqi_operation clqi_extremes_operation = {
    .name = "extremes",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 2,
    .operands = describe_operands,
    .build_options = build_options,
    .argument_bytes = sizeof(uint64_t),
    .arguments = fill_arguments,
    .reference = reference,
    .sample_agrees = sample_agrees,
    .program_case = program_case,
    .hard_case = hard_case,
    .bench_case = bench_case,
    .fill = fill,
    .cost = cost,
};

/* Widens `range` by one stretch of values. */
static clq_status take_stretch(clq_context *context, const extremes *problem, clqi_data values, clqi_range *range,
                               clq_error *error)
{
    clqi_range *ranges = clqi_allocate(chunk_count(problem) * sizeof *ranges);
    if (!ranges)
        return CLQI_OUT_OF_MEMORY(error);
    const clqi_data data[] = {values, {.host = ranges}};
    const clq_status status = clqi_dispatch(context, &clqi_extremes_operation, problem, data, error);
    for (uint64_t i = 0; status == CLQ_OK && i < chunk_count(problem); i++) {
        range->negative = (uint32_t)clqi_max(range->negative, ranges[i].negative);
        range->positive = (uint32_t)clqi_max(range->positive, ranges[i].positive);
    }
    free(ranges);
    return status;
}

clq_status clqi_tensor_range(clq_context *context, const clq_tensor *values, clqi_range *range, clq_error *error)
{
    const uint64_t count = clqi_tensor_count(values);
    const size_t size = clq_dtype_size(values->dtype);
    const uint64_t stretch = values->buffer ? count : clqi_largest_transfer(context) / size;
    *range = (clqi_range){0};
    for (uint64_t first = 0; first < count; first += stretch) {
        const extremes problem = {clqi_min(stretch, count - first), values->dtype};
        const clqi_data data = {values->buffer ? NULL : (char *)values->data + first * size, values->buffer};
        CLQI_TRY(take_stretch(context, &problem, data, range, error));
    }
    return CLQ_OK;
}
