#include "dispatch/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "clquant/opencl.h"
#include "dispatch/build.h"

static const clq_device_info reference_info = {
    .kind = CLQ_DEVICE_REFERENCE,
    .name = "reference",
    .vendor = "clquant",
    .platform = "scalar C",
    .driver = CLQI_VERSION,
    .compute_units = 1,
    .max_buffer_bytes = PTRDIFF_MAX,
    .shares_host_memory = true,
    .exact_float = true,
    .fp64 = true,
};

static clq_status open_device(clq_context *context, const clq_context_options *options, void *opencl_queue,
                              clq_error *error)
{
    const char *choice = options->device ? options->device : "auto";
    const char *simulate = options->simulate ? options->simulate : getenv("CLQ_SIMULATE");
    if (opencl_queue)
        return clqi_device_adopt(opencl_queue, simulate, &context->device, error);
    if (strcmp(choice, "reference") == 0)
        return CLQ_OK;
    clq_error cause;
    const clq_status status = clqi_device_open(choice, simulate, &context->device, &cause);
    if (status == CLQ_NO_DEVICE && strcmp(choice, "auto") == 0) {
        clqi_warn(&context->notifier,
                  "%s, so the scalar reference will do the work, slowly. Install your GPU's OpenCL driver, or PoCL for "
                  "the CPU (Debian and Ubuntu: apt-get install pocl-opencl-icd)",
                  cause.message);
        return CLQ_OK;
    }
    if (status != CLQ_OK && error)
        *error = cause;
    return status;
}

clq_status clqi_context_open(const clq_context_options *options, void *opencl_queue, clq_context **opened,
                             clq_error *error)
{
    if ((unsigned)options->verify > CLQ_VERIFY_ALL)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown verification level %d", options->verify);
    clq_context *context = calloc(1, sizeof *context);
    if (!context)
        return CLQI_OUT_OF_MEMORY(error);
    context->verify = options->verify == CLQ_VERIFY_DEFAULT ? CLQ_VERIFY_SAMPLE : options->verify;
    context->notifier = (clqi_notifier){options->on_warning, options->on_progress, options->user};
    clqi_text_append(&context->forced_variants, "%s", options->variant ? options->variant : "");

    clq_status status = open_device(context, options, opencl_queue, error);
    if (status == CLQ_OK && !context->device && context->forced_variants.length)
        status = CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the variant %s needs an OpenCL device", options->variant);
    if (status != CLQ_OK) {
        clq_context_destroy(context);
        return status;
    }
    context->info = context->device ? clqi_device_traits(context->device)->info : reference_info;
    *opened = context;
    return CLQ_OK;
}

void clq_context_destroy(clq_context *context)
{
    if (!context)
        return;
    for (size_t i = 0; i < CLQI_COUNT(context->staging); i++)
        clqi_memory_release(context->staging[i]);
    clqi_builds_release(context);
    clqi_device_close(context->device);
    free(context);
}

const clq_device_info *clq_context_device(const clq_context *context)
{
    return &context->info;
}

cl_command_queue clq_context_queue(const clq_context *context)
{
    return context->device ? clqi_device_queue(context->device) : NULL;
}

/* The operation's slot in last_used, or the first free one. */
static size_t slot_of(const clq_context *context, const char *operation)
{
    size_t slot = 0;
    while (slot + 1 < CLQI_MAX_OPERATIONS && context->last_used[slot].operation &&
           strcmp(context->last_used[slot].operation, operation) != 0)
        slot++;
    return slot;
}

void clqi_context_note_variant(clq_context *context, const char *operation, const char *variant)
{
    const size_t slot = slot_of(context, operation);
    context->last_used[slot].operation = operation;
    context->last_used[slot].variant = variant;
}

const char *clq_context_last_variant(const clq_context *context, const char *operation)
{
    return context->last_used[slot_of(context, operation)].variant;
}
