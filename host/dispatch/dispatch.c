#include "dispatch/dispatch.h"

#include <inttypes.h>
#include <string.h>

#include "dispatch/execute.h"
#include "dispatch/verify.h"

static bool is_listed(const char *list, const char *name)
{
    const size_t length = strlen(name);
    for (const char *found = strstr(list, name); found; found = strstr(found + 1, name))
        if ((found == list || found[-1] == ',') && (found[length] == '\0' || found[length] == ','))
            return true;
    return false;
}

static clq_status use_forced(clqi_prepared *prepared, const clqi_variant *variant, clq_error *error)
{
    clq_context *context = prepared->context;
    if (variant->runs_on && !variant->runs_on(clqi_device_traits(context->device)))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "the variant %s cannot run on %s", variant->name, context->info.name);
    if (!clqi_variant_applies(context, variant, prepared->parameters))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "the variant %s does not take this shape with these options",
                         variant->name);
    clqi_build *build;
    CLQI_TRY(clqi_build_get(context, prepared->operation, variant, prepared->parameters, NULL, &build, error));
    if (build->failure.status != CLQ_OK)
        return CLQI_FAIL(error, build->failure.status, "%s", build->failure.message);
    prepared->build = build;
    return CLQ_OK;
}

static bool suits(const clqi_variant *variant, clq_device_kind kind)
{
    return variant->prefers == CLQI_PREFERS_ANY || (variant->prefers == CLQI_PREFERS_CPU) == (kind == CLQ_DEVICE_CPU);
}

/* Takes the first variant that applies and passes its self-check: those made for this kind of device, then the rest. */
static clq_status choose(clqi_prepared *prepared, clq_error *error)
{
    clq_context *context = prepared->context;
    const clqi_operation *operation = prepared->operation;
    for (size_t i = 0; i < operation->variant_count; i++)
        if (is_listed(context->forced_variants.chars, operation->variants[i].name))
            return use_forced(prepared, &operation->variants[i], error);

    clq_error last = {CLQ_UNSUPPORTED, "none takes this problem"};
    for (size_t turn = 0; turn < 2 * operation->variant_count; turn++) {
        const bool is_first_round = turn < operation->variant_count;
        const clqi_variant *variant = &operation->variants[is_first_round ? turn : turn - operation->variant_count];
        if (suits(variant, context->info.kind) != is_first_round ||
            !clqi_variant_applies(context, variant, prepared->parameters))
            continue;
        clqi_build *build;
        CLQI_TRY(clqi_build_get(context, operation, variant, prepared->parameters, NULL, &build, error));
        if (build->failure.status == CLQ_OK) {
            prepared->build = build;
            return CLQ_OK;
        }
        if (!atomic_exchange(&build->is_reported, true))
            clqi_warn(&context->notifier, "%s; trying the next variant", build->failure.message);
        last = build->failure;
    }
    return CLQI_FAIL(error, last.status, "no variant of %s works on %s (the device 'reference' needs none): %s",
                     operation->name, context->info.name, last.message);
}

clq_status clqi_prepare(clq_context *context, const clqi_operation *operation, const void *parameters,
                        const clqi_data *data, clqi_prepared *prepared, clq_error *error)
{
    *prepared = (clqi_prepared){.context = context, .operation = operation, .parameters = parameters};
    if (!context)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context is NULL");
    if (!context->device)
        return CLQ_OK;
    CLQI_TRY(choose(prepared, error));
    const clq_status status = clqi_pack(prepared, data, error);
    if (status != CLQ_OK)
        clqi_release(prepared);
    return status;
}

static clq_status check_buffer(const clq_context *context, const clqi_operand *operand, const clq_buffer *buffer,
                               clq_error *error)
{
    if (buffer && buffer->context != context)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the buffer for %s belongs to another context", operand->name);
    if (buffer && buffer->bytes < operand->bytes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the buffer for %s has %" PRIu64 " bytes, and needs %" PRIu64,
                         operand->name, buffer->bytes, operand->bytes);
    return CLQ_OK;
}

clq_status clqi_run(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    const clqi_operation *operation = prepared->operation;
    clqi_operand operands[CLQI_MAX_OPERANDS];
    void *host[CLQI_MAX_OPERANDS] = {0};
    operation->operands(prepared->parameters, operands);
    for (uint32_t i = 0; i < operation->operand_count; i++) {
        CLQI_TRY(check_buffer(prepared->context, &operands[i], data[i].buffer, error));
        host[i] = data[i].buffer ? data[i].buffer->host : data[i].host;
    }
    clqi_context_note_variant(prepared->context, operation->name,
                              prepared->build ? prepared->build->variant->name : "reference");
    if (!prepared->build)
        return clqi_run_reference(operation, prepared->parameters, host, error);
    return clqi_execute_verified(prepared, data, error);
}

void clqi_release(clqi_prepared *prepared)
{
    clqi_memory_release(prepared->packed);
    prepared->packed = NULL;
}

clq_status clqi_dispatch(clq_context *context, const clqi_operation *operation, const void *parameters,
                         const clqi_data *data, clq_error *error)
{
    clqi_prepared prepared;
    CLQI_TRY(clqi_prepare(context, operation, parameters, data, &prepared, error));
    const clq_status status = clqi_run(&prepared, data, error);
    clqi_release(&prepared);
    return status;
}
