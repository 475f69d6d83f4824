/* Creating a context: here rather than in dispatch/, because forced variants are checked against every operation. */
#include "ops/context.h"

#include <string.h>

#include "base/options.h"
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

clq_verify clqi_context_verify(const clq_context *context)
{
    return context->verify;
}
