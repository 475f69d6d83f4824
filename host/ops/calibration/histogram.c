#include "ops/calibration/histogram.h"

#include <stdlib.h>

#include "base/size.h"
#include "base/tensor.h"
#include "dispatch/context.h"
#include "kernels_cl/histogram/arguments.h"

enum {
    SAMPLE_VALUES = 32,
    SAMPLE_TURNS = 4,
    /* As in private_copies.cl. */
    COPIES = 4,
    COPY_PADDING = 288,
    MERGED_BINS = 256,
    /* Host memory goes to a device of its own in pieces of this size at most. */
    MOST_STAGED_BYTES = 64 << 20,
};

static void plan_private_copies(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                                clqi_launch_plan *plan)
{
    const clqi_batch_problem *problem = parameters;
    /* An item clears and merges its own histogram, which pays only on a run of many times as many values. */
    const uint64_t worthwhile = problem->count / (16 * problem->bins);
    const uint64_t units = clqi_max(device->info.compute_units, 1);
    const uint64_t rounds = clqi_min(tunables[2], clqi_max(worthwhile / units / 8, 1));
    const uint64_t items = clqi_max(clqi_min(worthwhile, rounds * units), 1);
    const uint64_t copy_bytes = (2 * problem->bins + COPY_PADDING) * sizeof(uint16_t);
    plan->scratch_bytes = 64 + items * (clqi_batch_bytes(problem->bins) + COPIES * copy_bytes);
    plan->launches[0] = (clqi_launch){"count", {items}, {1}};
    if (items > 1)
        plan->launches[1] = (clqi_launch){"merge", {2 * problem->bins / MERGED_BINS}, {1}};
}

static void plan_local_atomics(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                               clqi_launch_plan *plan)
{
    const clqi_batch_problem *problem = parameters;
    const uint64_t group = tunables[0];
    const uint64_t worthwhile = clqi_divide_up(problem->count, 8 * clqi_min(problem->bins, 4096));
    const uint64_t groups = clqi_max(clqi_min(worthwhile, tunables[2] * device->info.compute_units), 1);
    plan->scratch_bytes = clqi_batch_bytes(problem->bins);
    plan->launches[0] = (clqi_launch){"clear", {plan->scratch_bytes / sizeof(uint32_t)}, {group}};
    plan->launches[1] = (clqi_launch){"count", {groups * group}, {group}};
    plan->launches[2] = (clqi_launch){"finish", {groups * group}, {group}};
}

static bool has_room_for_a_group(const clqi_traits *device)
{
    return device->max_work_group >= 256 && device->local_bytes >= 32 << 10;
}

static bool starts_aligned(const void *parameters)
{
    const clqi_batch_problem *problem = parameters;
    return problem->first * clq_dtype_size(problem->dtype) % 16 == 0;
}

static const clqi_variant variants[] = {
    {
        .name = "histogram.local_atomics",
        .source = "histogram/local_atomics.cl",
        .prefers = CLQI_PREFERS_GPU,
        .alignment = 16,
        .uses_scratch = true,
        .runs_on = has_room_for_a_group,
        .accepts = starts_aligned,
        .plan = plan_local_atomics,
        .tunables = {{"WORK_GROUP", 256, {128, 256}}, {"LOADS", 4, {1, 2, 4}}, {"GROUPS_PER_UNIT", 4, {2, 4, 6, 8}}},
    },
    {
        .name = "histogram.private_copies",
        .source = "histogram/private_copies.cl",
        .prefers = CLQI_PREFERS_CPU,
        .uses_scratch = true,
        .plan = plan_private_copies,
        .tunables = {{"BLOCK", 64, {64, 128, 256}},
                     {"PREFETCH_BYTES", 4096, {1024, 2048, 4096}},
                     {"ITEMS_PER_UNIT", 8, {1, 4, 8}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_batch_problem *problem = parameters;
    const uint32_t size = (uint32_t)clq_dtype_size(problem->dtype);
    operands[CLQI_HISTOGRAM_VALUES] =
        (clqi_operand){"values", CLQI_READ, (problem->first + problem->count) * size, size};
    operands[CLQI_HISTOGRAM_BATCH] = (clqi_operand){"histogram", CLQI_WRITE, clqi_batch_bytes(problem->bins), 4};
}

static void build_options(const void *parameters, clqi_text *options)
{
    const clq_dtype dtype = ((const clqi_batch_problem *)parameters)->dtype;
    clqi_text_append(options, " -DINPUT_%s=1", dtype == CLQ_F32 ? "F32" : dtype == CLQ_F16 ? "F16" : "BF16");
}

static void fill_arguments(const void *parameters, void *arguments)
{
    const clqi_batch_problem *problem = parameters;
    *(histogram_problem *)arguments =
        (histogram_problem){problem->first, problem->count, problem->bins, problem->least_span, (int)problem->limit};
}

static bool reference(const void *parameters, void *const *data)
{
    clqi_batch_count(parameters, data[CLQI_HISTOGRAM_VALUES], data[CLQI_HISTOGRAM_BATCH]);
    return true;
}

static bool is_counted(const clqi_batch_problem *problem, const clqi_batch *batch, float value)
{
    const int32_t key = clqi_order_key(value);
    const uint32_t magnitude = (uint32_t)abs(key);
    if (magnitude > problem->limit)
        return magnitude > CLQI_F32_INFINITY    ? batch->nans
               : magnitude == CLQI_F32_INFINITY ? batch->infinities
                                                : batch->ignored;
    if (key < batch->min_key || key > batch->max_key)
        return false;
    return key ? batch->counts[(key > 0) * problem->bins + clqi_bin_of(magnitude, batch->span, problem->bins)]
               : batch->zeros;
}

/* No part of a histogram can be recomputed alone. So the counts must add up and end at the extremes, and a few of the
 * values must each find a count in their bin. */
static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const clqi_batch_problem *problem = parameters;
    const clqi_batch *batch = clqi_sampler_fetch(sampler, CLQI_HISTOGRAM_BATCH, 0, clqi_batch_bytes(problem->bins));
    *mismatch = (clqi_mismatch){.operand = "whether the counts fit the batch and its extremes", .expected = 1};
    if (batch && !clqi_batch_is_consistent(problem, batch))
        return false;
    const uint64_t count = clqi_min(problem->count, SAMPLE_VALUES), size = clq_dtype_size(problem->dtype);
    for (uint32_t turn = 0; turn < SAMPLE_TURNS; turn++) {
        const uint64_t first = problem->first + clqi_sampler_pick(sampler, turn, problem->count - count + 1);
        const void *values = clqi_sampler_fetch(sampler, CLQI_HISTOGRAM_VALUES, first * size, count * size);
        for (uint64_t i = first; batch && values && i < first + count; i++) {
            *mismatch = (clqi_mismatch){.operand = "whether a bin has counted values", .index = i, .expected = 1};
            if (!is_counted(problem, batch, clqi_load_float(values, problem->dtype, i)))
                return false;
        }
    }
    return true;
}

static clqi_cost cost(const void *parameters)
{
    const clqi_batch_problem *problem = parameters;
    return (clqi_cost){.bytes = problem->count * clq_dtype_size(problem->dtype) + clqi_batch_bytes(problem->bins)};
}

const clqi_operation clqi_histogram_operation = {
    .name = "histogram",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 2,
    .operands = describe_operands,
    .build_options = build_options,
    .argument_bytes = sizeof(histogram_problem),
    .arguments = fill_arguments,
    .reference = reference,
    .sample_agrees = sample_agrees,
    .program_case = clqi_histogram_program_case,
    .hard_case = clqi_histogram_hard_case,
    .bench_case = clqi_histogram_bench_case,
    .requested_case = clqi_histogram_requested_case,
    .fill = clqi_histogram_fill,
    .cost = cost,
};

/* A histogram ignores order, so any permutation of dense axes will do. */
static bool fills_its_memory(const clq_tensor *tensor)
{
    if (clqi_tensor_is_dense(tensor))
        return true;
    const uint64_t count = clqi_tensor_count(tensor);
    for (uint64_t covered = 1; covered < count;) {
        uint32_t axis = 0;
        while (axis < tensor->rank && (tensor->shape[axis] == 1 || tensor->strides[axis] != covered))
            axis++;
        if (axis == tensor->rank)
            return false;
        covered *= tensor->shape[axis];
    }
    return true;
}

static uint64_t piece_count(const clq_context *context, const clq_tensor *values)
{
    if (values->buffer || !context->device)
        return CLQI_MOST_BATCH;
    const uint64_t bytes = context->info.shares_host_memory ? CLQI_MOST_BATCH : MOST_STAGED_BYTES;
    return clqi_min(bytes, context->info.max_buffer_bytes / 64 * 64) / clq_dtype_size(values->dtype);
}

static clq_status add_pieces(clq_context *context, const clq_tensor *values, uint32_t limit, clqi_batch *batch,
                             clqi_histogram *histogram, clq_error *error)
{
    const uint64_t count = clqi_tensor_count(values), piece = piece_count(context, values);
    for (uint64_t first = 0; first < count; first += piece) {
        const clqi_batch_problem problem = {
            .first = values->buffer ? first : 0,
            .count = (uint32_t)clqi_min(piece, count - first),
            .bins = histogram->seen.bins,
            .least_span = clqi_histogram_span(&histogram->seen),
            .limit = limit,
            .dtype = values->dtype,
        };
        char *host = values->buffer ? NULL : (char *)values->data + first * clq_dtype_size(values->dtype);
        const clqi_data data[] = {{host, values->buffer}, {.host = batch}};
        CLQI_TRY(clqi_dispatch(context, &clqi_histogram_operation, &problem, data, error));
        clqi_histogram_add_batch(histogram, batch);
    }
    return CLQ_OK;
}

clq_status clqi_histogram_observe(clq_context *context, const clq_tensor *values, uint32_t limit, clqi_batch *batch,
                                  clqi_histogram *histogram, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check(values, "the batch", error));
    if (!clqi_dtype_is_float(values->dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the batch is %s; it must be f32, f16 or bf16",
                         clq_dtype_name(values->dtype));
    if (!fills_its_memory(values))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the batch has gaps or repeats in memory; it must be dense");
    if (clqi_histogram_total(&histogram->seen) + clqi_tensor_count(values) > CLQI_MOST_VALUES)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "there would be over 2^62 values");
    if (clqi_tensor_count(values) <= piece_count(context, values))
        return add_pieces(context, values, limit, batch, histogram, error);

    clqi_histogram *pending = clqi_histogram_create("", histogram->seen.bins);
    if (!pending)
        return CLQI_OUT_OF_MEMORY(error);
    pending->seen.width_exponent = histogram->seen.width_exponent;
    const clq_status status = add_pieces(context, values, limit, batch, pending, error);
    if (status == CLQ_OK)
        clqi_histogram_add(histogram, &pending->seen);
    free(pending);
    return status;
}
