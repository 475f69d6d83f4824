#include "ops/copy.h"

#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "base/tensor.h"
#include "dispatch/dispatch.h"

enum {
    SOURCE,
    TARGET,
    SAMPLE_BYTES = 256,
    SAMPLE_TURNS = 6,
    BENCH_BYTES = 256 << 20,
};

static uint64_t bytes_of(const void *parameters)
{
    return *(const uint64_t *)parameters;
}

static void plan_runs(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                      clqi_launch_plan *plan)
{
    (void)device;
    plan->launches[0] = (clqi_launch){"copy", {clqi_divide_up(bytes_of(parameters), tunables[0])}, {1}};
}

static void plan_vectors(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                         clqi_launch_plan *plan)
{
    plan->launches[0] = (clqi_launch){
        "copy", {clqi_divide_up(bytes_of(parameters), 16)}, {clqi_min(tunables[0], device->max_work_group)}};
}

static bool is_pocl_cpu(const clqi_traits *device)
{
    return device->is_pocl_cpu;
}

static const clqi_variant variants[] = {
    {
        .name = "copy.streaming_run",
        .source = "copy/streaming_run.cl",
        .prefers = CLQI_PREFERS_CPU,
        .runs_on = is_pocl_cpu,
        .plan = plan_runs,
        .tunables = {{"BYTES_PER_ITEM", 1 << 20, {1 << 18, 1 << 20, 1 << 22}}},
    },
    {
        .name = "copy.vector_per_item",
        .source = "copy/vector_per_item.cl",
        .alignment = 16,
        .plan = plan_vectors,
        .tunables = {{"WORK_GROUP", 256, {64, 128, 256}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    operands[SOURCE] = (clqi_operand){"source", CLQI_READ, bytes_of(parameters), 1};
    operands[TARGET] = (clqi_operand){"target", CLQI_WRITE, bytes_of(parameters), 1};
}

static void fill_arguments(const void *parameters, void *arguments)
{
    *(uint64_t *)arguments = bytes_of(parameters);
}

static bool reference(const void *parameters, void *const *data)
{
    memcpy(data[TARGET], data[SOURCE], bytes_of(parameters));
    return true;
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    clqi_operand operands[2];
    describe_operands(parameters, operands);
    const uint64_t bytes = clqi_min(bytes_of(parameters), SAMPLE_BYTES);
    for (uint32_t turn = 0; turn < SAMPLE_TURNS; turn++) {
        const uint64_t first = clqi_sampler_pick(sampler, turn, bytes_of(parameters) - bytes + 1);
        const char *source = clqi_sampler_fetch(sampler, SOURCE, first, bytes);
        const char *target = clqi_sampler_fetch(sampler, TARGET, first, bytes);
        if (source && target &&
            !clqi_bytes_agree(&operands[TARGET], first, target + first, source + first, bytes, mismatch))
            return false;
    }
    return true;
}

static bool make_case(uint64_t bytes, clqi_case *result)
{
    memcpy(result->parameters, &bytes, sizeof bytes);
    clqi_text_append(&result->name, "%" PRIu64 "-bytes", bytes);
    return true;
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case(4096, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const uint64_t sizes[] = {1, 16, 63, 4096, 20011};
    (void)like;
    return index < CLQI_COUNT(sizes) && make_case(sizes[index], result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case(BENCH_BYTES, result);
}

static clq_status requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    if (request->size_count > 1)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the shape of a copy is one number, its bytes");
    make_case(request->size_count ? request->sizes[0] : BENCH_BYTES, result);
    return CLQ_OK;
}

static void fill(const clqi_case *problem, void *const *data)
{
    const uint64_t bytes = bytes_of(problem->parameters);
    uint64_t state = problem->seed;
    for (uint64_t at = 0; at < bytes; at += sizeof state) {
        const uint64_t word = clqi_random(&state);
        memcpy((char *)data[SOURCE] + at, &word, clqi_min(sizeof word, bytes - at));
    }
}

static clqi_cost cost(const void *parameters)
{
    return (clqi_cost){.bytes = 2 * bytes_of(parameters)};
}

const clqi_operation clqi_copy_operation = {
    .name = "copy",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 2,
    .operands = describe_operands,
    .argument_bytes = sizeof(uint64_t),
    .arguments = fill_arguments,
    .reference = reference,
    .sample_agrees = sample_agrees,
    .program_case = program_case,
    .hard_case = hard_case,
    .bench_case = bench_case,
    .requested_case = requested_case,
    .fill = fill,
    .cost = cost,
};

clq_status clq_copy(clq_context *context, const clq_tensor *source, const clq_tensor *target, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check_dense(source, "the source", error));
    CLQI_TRY(clqi_tensor_check_dense(target, "the target", error));
    const uint64_t bytes = clq_tensor_bytes(source);
    if (bytes != clq_tensor_bytes(target))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the source has %" PRIu64 " bytes and the target %" PRIu64, bytes,
                         clq_tensor_bytes(target));
    const clqi_data data[] = {clqi_data_of(source), clqi_data_of(target)};
    return bytes ? clqi_dispatch(context, &clqi_copy_operation, &bytes, data, error) : CLQ_OK;
}
