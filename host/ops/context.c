/* Creating a context: here rather than in dispatch/, because forced variants are checked against every operation. */
#include "ops/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/size.h"
#include "clquant/opencl.h"
#include "dispatch/context.h"
#include "ops/operations.h"

/* The error lists the variants of the operation that the name starts with, or else the operations. */
static clq_status check_variant_name(const char *name, clq_error *error)
{
    clqi_text operations = {0};
    for (size_t row = 0; clqi_operation_at(row); row++) {
        const clqi_operation *operation = clqi_operation_at(row);
        clqi_text_append(&operations, "%s%s", operations.length ? ", " : "", operation->name);
        const size_t length = strcspn(name, ".");
        if (strlen(operation->name) != length || strncmp(name, operation->name, length) != 0)
            continue;
        clqi_text variants = {0};
        for (size_t i = 0; i < operation->variant_count; i++) {
            if (strcmp(name, operation->variants[i].name) == 0)
                return CLQ_OK;
            clqi_text_append(&variants, "%s%s", i ? ", " : "", operation->variants[i].name);
        }
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown variant '%s'; choose from %s", name, variants.chars);
    }
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                     "unknown variant '%s'; a name is OPERATION.SHAPE, the operations being %s", name,
                     operations.chars);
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
    return clqi_context_open(&options, opencl_queue, context, error);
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
