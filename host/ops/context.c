/* Creating a context: here rather than in dispatch/, because forced variants are checked against every operation. */
#include "ops/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/size.h"
#include "clquant/opencl.h"
#include "dispatch/avoidance.h"
#include "ops/operations.h"

static clq_status check_variant_name(const char *name, clq_error *error)
{
    clqi_text prefix = {0};
    const clqi_operation *operation;
    const clqi_variant *variant;
    clqi_text_append(&prefix, "%.*s", (int)strcspn(name, "."), name);
    if (clqi_operation_find(prefix.chars, &operation, error) == CLQ_OK)
        return clqi_variant_find(operation, name, &variant, error);
    clqi_error_prefix(error, "the variant '%s' is not OPERATION.SHAPE", name);
    return CLQ_INVALID_ARGUMENT;
}

static void expire_avoidances(clq_context *context)
{
    const clqi_operation *operation;
    for (; context; context = context->next_device)
        for (size_t row = 0; context->avoided && (operation = clqi_operation_at(row)); row++)
            for (size_t i = 0; i < operation->variant_count; i++)
                clqi_avoidance_expire(context->avoided, &context->info, &operation->variants[i]);
}

static clq_status create(const clq_context_options *given, void *opencl_queue, clq_context **context, clq_error *error)
{
    if (!context)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is nowhere to put the context");
    *context = NULL;
    clq_context_options options;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    clqi_text names = {0};
    char *rest = NULL;
    clqi_text_append(&names, "%s", options.variant ? options.variant : "");
    for (const char *name = strtok_r(names.chars, ",", &rest); name; name = strtok_r(NULL, ",", &rest))
        CLQI_TRY(check_variant_name(name, error));
    CLQI_TRY(clqi_context_open(&options, opencl_queue, context, error));
    expire_avoidances(*context);
    return CLQ_OK;
}

clq_status clq_context_create(const clq_context_options *options, clq_context **context, clq_error *error)
{
    return create(options, NULL, context, error);
}

clq_status clq_context_from_queue(cl_command_queue queue, const clq_context_options *options, clq_context **context,
                                  clq_error *error)
{
    return queue ? create(options, queue, context, error) : CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the queue is NULL");
}

const clqi_notifier *clqi_context_notifier(const clq_context *context)
{
    return &context->notifier;
}

clqi_notifier clqi_context_swap_notifier(clq_context *context, clqi_notifier notifier)
{
    const clqi_notifier replaced = context->notifier;
    context->notifier = notifier;
    return replaced;
}

clq_verify clqi_context_verify(const clq_context *context)
{
    return context->verify;
}

size_t clqi_context_device_count(const clq_context *context)
{
    size_t count = 0;
    for (; context; context = context->next_device)
        count++;
    return count;
}

clq_status clqi_context_open_sibling(clq_context *context, size_t device, clq_context **sibling, clq_error *error)
{
    clq_context *host = context;
    for (size_t i = 0; i < device && host; i++)
        host = host->next_device;
    if (!host)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context has no device number %zu", device);
    return clqi_context_clone(context, host, sibling, error);
}

bool clqi_can_fork_for_opencl(void)
{
    return !clqi_opencl_has_started();
}

void clqi_describe_broken_drivers(clqi_text *text)
{
    clqi_find_broken_drivers(text);
}

clq_status clqi_pinned_allocate(clq_context *context, uint64_t bytes, clqi_pinned *pinned, clq_error *error)
{
    *pinned = (clqi_pinned){0};
    /* Locked pages are scarce, and ordinary ones are only slower. */
    if (!context->info.shares_host_memory &&
        clqi_memory_pin(context->device, clqi_max(bytes, 1), &pinned->memory, NULL) == CLQ_OK)
        pinned->host = clqi_memory_host(pinned->memory);
    else
        pinned->host = clqi_allocate(bytes);
    return pinned->host ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

void clqi_pinned_free(clqi_pinned *pinned)
{
    if (pinned->memory)
        clqi_memory_release(pinned->memory);
    else
        free(pinned->host);
    *pinned = (clqi_pinned){0};
}
