#include "dispatch/dispatch.h"

#include "dispatch/avoidance.h"
#include "dispatch/execute.h"
#include "dispatch/verify.h"

/* Returns the first forced variant that applies. If none applies it returns any of them, and if none is forced,
 * NULL. */
static const clqi_variant *find_forced(const clqi_prepared *prepared)
{
    const clqi_variant *forced = NULL;
    for (size_t i = 0; i < prepared->operation->variant_count; i++) {
        if (!clqi_variant_is_forced(prepared->context, &prepared->operation->variants[i]))
            continue;
        forced = &prepared->operation->variants[i];
        if (clqi_variant_applies(prepared->context, forced, prepared->parameters))
            break;
    }
    return forced;
}

static clq_status use_forced(clqi_prepared *prepared, const clqi_variant *variant, clq_error *error)
{
    clq_context *context = prepared->context;
    if (!clqi_variant_runs(context, variant))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "the variant %s cannot run on %s", variant->name, context->info.name);
    if (!clqi_variant_applies(context, variant, prepared->parameters))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "the variant %s does not take this shape with these options",
                         variant->name);
    clqi_build *build;
    CLQI_TRY(clqi_build_get_tuned(context, prepared->operation, variant, prepared->parameters, &build, error));
    if (build->failure.status != CLQ_OK)
        return CLQI_FAIL(error, build->failure.status, "%s", build->failure.message);
    prepared->build = build;
    return CLQ_OK;
}

static clq_status explain_none(const clqi_prepared *prepared, clq_error *error)
{
    for (size_t i = prepared->operation->variant_count; i-- > 0;) {
        const clqi_variant *variant = &prepared->operation->variants[i];
        const char *cause = clqi_why_avoided(prepared->context, variant);
        if (cause && clqi_variant_applies(prepared->context, variant, prepared->parameters))
            return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "%s is avoided until it passes 'clquant selftest', where %s",
                             variant->name, cause);
    }
    return CLQI_FAIL(error, CLQ_UNSUPPORTED, "none takes this problem");
}

/* Takes the first variant that applies and passes its self-check. */
static clq_status choose(clqi_prepared *prepared, clq_error *error)
{
    clq_context *context = prepared->context;
    const clqi_operation *operation = prepared->operation;
    const clqi_variant *forced = find_forced(prepared);
    if (forced)
        return use_forced(prepared, forced, error);

    const clq_error *last = NULL;
    const clqi_variant *variant;
    for (size_t turn = 0; (variant = clqi_variant_next(context, operation, prepared->parameters, &turn));) {
        clqi_build *build;
        CLQI_TRY(clqi_build_get_tuned(context, operation, variant, prepared->parameters, &build, error));
        if (build->failure.status == CLQ_OK) {
            prepared->build = build;
            return CLQ_OK;
        }
        if (!atomic_exchange(&build->is_reported, true))
            clqi_warn(&context->notifier, "%s; trying the next variant", build->failure.message);
        last = &build->failure;
    }
    const clq_status status =
        last ? CLQI_FAIL(error, last->status, "%s", last->message) : explain_none(prepared, error);
    clqi_error_prefix(error, "no variant of %s works on %s (the device 'reference' needs none)", operation->name,
                      context->info.name);
    return status;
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

clq_status clqi_run(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    const clqi_operation *operation = prepared->operation;
    clqi_operand operands[CLQI_MAX_OPERANDS];
    void *host[CLQI_MAX_OPERANDS] = {0};
    operation->operands(prepared->parameters, operands);
    for (uint32_t i = 0; i < operation->operand_count; i++) {
        if (data[i].buffer)
            CLQI_TRY(clqi_buffer_check(prepared->context, data[i].buffer, operands[i].name, operands[i].bytes, error));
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

void clqi_defer_waits(clq_context *context)
{
    context->defers_waits = !context->info.shares_host_memory;
}

clq_status clqi_finish_deferred(clq_context *context, clq_status status, clq_error *error)
{
    if (!context->defers_waits)
        return status;
    context->defers_waits = false;
    return clqi_queue_wait(context->device, status, NULL, error);
}
