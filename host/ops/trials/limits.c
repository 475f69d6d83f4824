#include "ops/trials/limits.h"

#include <math.h>

#include "base/size.h"
#include "ops/copy.h"
#include "ops/peak.h"

enum {
    LEAST_COPY_BYTES = 256 << 20,
    MOST_COPY_BYTES = 1 << 30,
    FIRST_ROUNDS = 16,
};

static const double seconds_each = 0.15;

/* Long enough that the launch does not count, and short enough for a display's watchdog. */
static const double peak_seconds = 0.01;

static clq_status create_sized(clq_context *context, const clqi_operation *operation, uint64_t size,
                               clqi_workload **workload, clq_error *error)
{
    clqi_case problem = {0};
    CLQI_TRY(operation->requested_case(&(clqi_request){.sizes = {size}, .size_count = 1}, &problem, error));
    return clqi_workload_create(context, operation, &problem, workload, error);
}

/* Raises `limit` to the best rate of the first `wanted` variants that work. */
static clq_status measure(clq_context *context, const clqi_operation *operation, clqi_workload *workload, size_t wanted,
                          clqi_limit *limit, clq_error *error)
{
    const void *parameters = clqi_workload_case(workload)->parameters;
    const clqi_cost cost = operation->cost(parameters);
    const double amount = (double)(cost.operations ? cost.operations : cost.bytes);
    clq_error cause = {CLQ_UNSUPPORTED, "no variant applies"};
    const clqi_variant *variant;
    for (size_t turn = 0; wanted && (variant = clqi_variant_next(context, operation, parameters, &turn));) {
        clqi_build *build;
        clqi_timing timing;
        CLQI_TRY(clqi_build_get_tuned(context, operation, variant, parameters, &build, error));
        if (clqi_workload_check(workload, build, &cause) != CLQ_OK)
            continue;
        CLQI_TRY(clqi_workload_time(workload, build, seconds_each, NULL, &timing, error));
        if (amount / timing.median > limit->rate)
            *limit = (clqi_limit){amount / timing.median, variant->name};
        wanted--;
    }
    if (!limit->variant)
        return CLQI_FAIL(error, cause.status, "the device's %s rate cannot be measured: %s", operation->name,
                         cause.message);
    return CLQ_OK;
}

static clq_status measure_peak(clq_context *context, uint64_t rounds, clqi_limit *limit, double *seconds,
                               clq_error *error)
{
    clqi_workload *workload;
    CLQI_TRY(create_sized(context, &clqi_peak_operation, rounds, &workload, error));
    const clq_status status = measure(context, &clqi_peak_operation, workload, 1, limit, error);
    if (status == CLQ_OK)
        *seconds = (double)clqi_peak_operation.cost(clqi_workload_case(workload)->parameters).operations / limit->rate;
    clqi_workload_destroy(workload);
    return status;
}

static uint64_t copy_bytes(const clq_context *context)
{
    const clqi_traits *device = clqi_device_traits(context->device);
    const uint64_t wanted = clqi_min(clqi_max(LEAST_COPY_BYTES, 2 * device->cache_bytes), MOST_COPY_BYTES);
    return clqi_min(wanted, clqi_min(device->info.max_buffer_bytes, device->info.memory_bytes / 8));
}

clq_status clqi_limits_bound(clq_context *context, clqi_limits *limits, clqi_cost cost, clqi_bound *bound,
                             clq_error *error)
{
    if (!limits->large_copy)
        CLQI_TRY(create_sized(context, &clqi_copy_operation, copy_bytes(context), &limits->large_copy, error));
    if (!limits->copy.variant)
        CLQI_TRY(measure(context, &clqi_copy_operation, limits->large_copy, SIZE_MAX, &limits->copy, error));
    if (cost.operations && !limits->peak.variant) {
        double seconds = 0;
        CLQI_TRY(measure_peak(context, FIRST_ROUNDS, &limits->peak, &seconds, error));
        if (seconds < peak_seconds / 2)
            CLQI_TRY(measure_peak(context, (uint64_t)(FIRST_ROUNDS * fmin(peak_seconds / seconds, 4096)), &limits->peak,
                                  &seconds, error));
    }
    const double moving = (double)cost.bytes / limits->copy.rate;
    const double computing = cost.operations ? (double)cost.operations / limits->peak.rate : 0;
    *bound = (clqi_bound){.seconds = fmax(moving, computing), .is_memory = moving >= computing};
    if (bound->is_memory && cost.bytes < copy_bytes(context))
        bound->evictor = limits->large_copy;
    return CLQ_OK;
}

void clqi_limits_release(clqi_limits *limits)
{
    clqi_workload_destroy(limits->large_copy);
    limits->large_copy = NULL;
}
