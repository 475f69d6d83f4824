#include "ops/peak.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "kernels_cl/peak/arguments.h"

enum {
    BENCH_ITEMS = 1 << 17,
    BENCH_ROUNDS = 64,
    MOST_ROUNDS = 1 << 20,
    WORK_GROUP = 64,
};

static void plan_single_items(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                              clqi_launch_plan *plan)
{
    (void)device;
    (void)tunables;
    plan->launches[0] = (clqi_launch){"peak", {((const peak_arguments *)parameters)->items}, {1}};
}

static void plan_groups(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                        clqi_launch_plan *plan)
{
    plan_single_items(parameters, device, tunables, plan);
    plan->launches[0].group[0] = clqi_min(WORK_GROUP, device->max_work_group);
}

static bool has_vnni(const clqi_traits *device)
{
    return device->avx512_vnni;
}

static bool has_avx512(const clqi_traits *device)
{
    return device->avx512;
}

static bool has_avx2(const clqi_traits *device)
{
    return device->avx2;
}

static bool is_other_cpu(const clqi_traits *device)
{
    return device->info.kind == CLQ_DEVICE_CPU && !device->avx2;
}

static bool has_mma(const clqi_traits *device)
{
    return device->nvidia_sm >= 80;
}

static bool has_dp4a(const clqi_traits *device)
{
    return device->nvidia_sm >= 61;
}

/* The kernel asks the compiler whether this chip has the instruction. */
static bool is_amd_gpu(const clqi_traits *device)
{
    return device->is_amd_gpu;
}

#define X86_VARIANT(label, flags, test)                                                                            \
    {                                                                                                              \
        .name = (label), .source = "peak/x86.cl", .options = (flags), .runs_on = (test), .plan = plan_single_items \
    }
#define CHAINS_VARIANT(label, flags, test)                                                                      \
    {                                                                                                           \
        .name = (label), .source = "peak/chains.cl", .options = (flags), .runs_on = (test), .plan = plan_groups \
    }

static const clqi_variant variants[] = {
    X86_VARIANT("peak.avx512_vnni", "-DLANES=16 -DVNNI=1", has_vnni),
    X86_VARIANT("peak.avx512", "-DLANES=16 -DVNNI=0", has_avx512),
    X86_VARIANT("peak.avx2", "-DLANES=8 -DVNNI=0", has_avx2),
    {.name = "peak.floats",
     .source = "peak/floats.cl",
     .prefers = CLQI_PREFERS_CPU,
     .runs_on = is_other_cpu,
     .plan = plan_single_items},
    CHAINS_VARIANT("peak.nvidia_mma", "-DNVIDIA_MMA", has_mma),
    CHAINS_VARIANT("peak.nvidia_dp4a", "-DNVIDIA_DP4A", has_dp4a),
    CHAINS_VARIANT("peak.amd_dot4", "-DAMD_DOT4", is_amd_gpu),
    CHAINS_VARIANT("peak.portable", NULL, NULL),
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    operands[0] = (clqi_operand){"sums", CLQI_WRITE, sizeof(uint32_t) * ((const peak_arguments *)parameters)->items, 4};
}

static void fill_arguments(const void *parameters, void *arguments)
{
    memcpy(arguments, parameters, sizeof(peak_arguments));
}

static uint32_t sum_of(const peak_arguments *problem)
{
    return problem->rounds * PEAK_ROUND * problem->left * problem->right;
}

static bool reference(const void *parameters, void *const *data)
{
    const peak_arguments *problem = parameters;
    for (uint32_t item = 0; item < problem->items; item++)
        ((uint32_t *)data[0])[item] = sum_of(problem);
    return true;
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const uint32_t expected = sum_of(parameters);
    clqi_operand sums;
    describe_operands(parameters, &sums);
    for (uint32_t turn = 0; turn < 4; turn++) {
        const uint64_t first = sizeof expected * clqi_sampler_pick(sampler, turn, sums.bytes / sizeof expected);
        const char *actual = clqi_sampler_fetch(sampler, 0, first, sizeof expected);
        if (actual && !clqi_bytes_agree(&sums, first, actual + first, &expected, sizeof expected, mismatch))
            return false;
    }
    return true;
}

static bool make_case(uint32_t items, uint32_t rounds, clqi_case *result)
{
    const peak_arguments problem = {.items = items, .rounds = rounds, .left = 127, .right = 93, .one = 1};
    memcpy(result->parameters, &problem, sizeof problem);
    clqi_text_append(&result->name, "%" PRIu32 "-rounds", rounds);
    return true;
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case(1, 1, result);
}

static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    (void)like;
    return index == 0 && make_case(3, 2, result);
}

static bool bench_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case(BENCH_ITEMS, BENCH_ROUNDS, result);
}

static clq_status requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    if (request->size_count > 1 || request->sizes[0] > MOST_ROUNDS)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the shape of peak is one number, its rounds, up to %d",
                         MOST_ROUNDS);
    make_case(BENCH_ITEMS, request->size_count ? (uint32_t)request->sizes[0] : BENCH_ROUNDS, result);
    return CLQ_OK;
}

static void fill(const clqi_case *problem, void *const *data)
{
    (void)problem;
    (void)data;
}

static clqi_cost cost(const void *parameters)
{
    const peak_arguments *problem = parameters;
    return (clqi_cost){sizeof(uint32_t) * problem->items, (uint64_t)2 * PEAK_ROUND * problem->rounds * problem->items};
}

const clqi_operation clqi_peak_operation = {
    .name = "peak",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 1,
    .operands = describe_operands,
    .argument_bytes = sizeof(peak_arguments),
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
