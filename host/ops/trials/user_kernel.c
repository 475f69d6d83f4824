#include "ops/trials/user_kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "ops/operations.h"

static clq_status use_own_launch(const clqi_traits *device, const clq_bench_options *options, clqi_user_kernel *kernel,
                                 clq_error *error)
{
    if (options->group_size > device->max_work_group)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "this device's groups hold at most %" PRIu64 " work-items",
                         device->max_work_group);
    const uint64_t usual_size = device->info.kind == CLQ_DEVICE_CPU ? 1 : clqi_min(256, device->max_work_group);
    const uint64_t size = options->group_size ? options->group_size : usual_size;
    const uint64_t count = options->group_count ? options->group_count : 8 * device->info.compute_units;
    clqi_variant *variant = &kernel->variant;
    clqi_text_append(&kernel->options, "%s -DGROUP_SIZE=%" PRIu64 " -DGROUP_COUNT=%" PRIu64,
                     variant->options ? variant->options : "", size, count);
    variant->options = kernel->options.chars;
    variant->plan = NULL;
    variant->uses_scratch = false;
    variant->fixed_launch = (clqi_launch){"run", {size * count}, {size}};
    return CLQ_OK;
}

static clq_status describe(const clqi_selection *selection, const clq_bench_options *options, clqi_user_kernel *kernel,
                           clq_error *error)
{
    if (options->like) {
        const clqi_variant *model;
        CLQI_TRY(clqi_variant_find(selection->operation, options->like, &model, error));
        kernel->variant = *model;
        kernel->variant.runs_on = NULL;
        kernel->variant.accepts = model->released_accepts ? model->released_accepts : model->accepts;
        kernel->variant.plan = model->released_plan ? model->released_plan : model->plan;
        if (!options->group_size && !options->group_count)
            return CLQ_OK;
    }
    return use_own_launch(clqi_device_traits(selection->context->device), options, kernel, error);
}

clq_status clqi_user_kernel_create(const clqi_selection *selection, const clq_bench_options *options, const char *name,
                                   const char *source, clqi_user_kernel *kernel, clq_error *error)
{
    if (!selection->operation)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: name the operation that it computes", name);
    CLQI_TRY(describe(selection, options, kernel, error));
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    clq_make_printable(kernel->name);
    kernel->text = strdup(source);
    if (!kernel->text)
        return CLQI_OUT_OF_MEMORY(error);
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
