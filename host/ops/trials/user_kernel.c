#include "ops/trials/user_kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "ops/operations.h"

static void plan_grid(const void *parameters, const clqi_traits *device, const uint32_t *tunables, clqi_plan *plan)
{
    (void)parameters;
    (void)device;
    plan->launches[0] = (clqi_launch){"run", {(uint64_t)tunables[0] * tunables[1]}, {tunables[0]}};
}

static clq_status choose_launches(const clqi_selection *selection, const clq_bench_options *options,
                                  clqi_variant *variant, clq_error *error)
{
    const clqi_traits *device = clqi_device_traits(selection->context->device);
    if (options->like) {
        const clqi_variant *model;
        if (options->group_size || options->group_count)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a kernel launched like %s has that variant's groups",
                             options->like);
        CLQI_TRY(clqi_variant_find(selection->operation, options->like, &model, error));
        *variant = *model;
        variant->runs_on = NULL;
        return CLQ_OK;
    }
    if (options->group_size > device->max_work_group)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "this device's groups hold at most %u work-items",
                         (uint32_t)device->max_work_group);
    const uint32_t usual_size =
        device->info.kind == CLQ_DEVICE_CPU ? 1 : (uint32_t)clqi_min(256, device->max_work_group);
    *variant = (clqi_variant){
        .plan = plan_grid,
        .tunables = {{"GROUP_SIZE", options->group_size ? options->group_size : usual_size, {0}},
                     {"GROUP_COUNT",
                      options->group_count ? options->group_count : 8 * device->info.compute_units,
                      {0}}},
    };
    return CLQ_OK;
}

clq_status clqi_user_kernel_create(const clqi_selection *selection, const clq_bench_options *options, const char *name,
                                   const char *source, clqi_user_kernel *kernel, clq_error *error)
{
    if (!selection->operation)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: name the operation that it computes", name);
    CLQI_TRY(choose_launches(selection, options, &kernel->variant, error));
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    clq_make_printable(kernel->name);
    CLQI_TRY(clqi_source_flatten(kernel->name, source, &kernel->text, error));
    kernel->variant.name = kernel->name;
    kernel->variant.text = kernel->text;
    return CLQ_OK;
}

void clqi_user_kernel_release(clq_context *context, clqi_user_kernel *kernel)
{
    clqi_builds_release(context, &kernel->variant);
    free(kernel->text);
    kernel->text = NULL;
}
