#include "dispatch/execute.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"

/* The device memory of one run. */
typedef struct binding {
    clqi_operand operands[CLQI_MAX_OPERANDS];
    clqi_argument arguments[CLQI_MAX_OPERANDS + 2];
    clqi_memory *wrapped[CLQI_MAX_OPERANDS];
    bool is_staged[CLQI_MAX_OPERANDS];
} binding;

clq_status clqi_pack(clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    const clqi_packer *packer = prepared->build->variant->packer;
    if (!packer)
        return CLQ_OK;
    void *host[CLQI_MAX_OPERANDS] = {0};
    for (uint32_t i = 0; i < prepared->operation->operand_count; i++)
        host[i] = data[i].host;
    const uint64_t bytes = packer->bytes(prepared->parameters, prepared->build->tunables);
    CLQI_TRY(clqi_memory_create(prepared->context->device, clqi_max(bytes, 1), &prepared->packed, error));
    void *in_place = clqi_memory_host(prepared->packed);
    void *packed = in_place ? in_place : clqi_allocate(bytes);
    if (!packed)
        return CLQI_OUT_OF_MEMORY(error);
    packer->pack(prepared->parameters, prepared->build->tunables, host, packed);
    if (in_place)
        return CLQ_OK;
    const clq_status status = clqi_memory_write(prepared->packed, 0, packed, bytes, error);
    free(packed);
    return status;
}

static clq_status bind_operand(const clqi_prepared *prepared, uint32_t index, clqi_data data, binding *bound,
                               clq_error *error)
{
    clq_context *context = prepared->context;
    const clqi_variant *variant = prepared->build->variant;
    const clqi_operand *operand = &bound->operands[index];
    clqi_memory **memory = &bound->arguments[index].memory;

    if (variant->packer && variant->packer->operand == index) {
        *memory = prepared->packed;
    } else if (operand->bytes == 0) {
        *memory = NULL;
    } else if (data.buffer) {
        *memory = data.buffer->memory;
    } else if (context->info.shares_host_memory &&
               (uintptr_t)data.host % clqi_device_traits(context->device)->host_alignment == 0 &&
               (uintptr_t)data.host % clqi_max(variant->alignment, operand->element_bytes) == 0) {
        CLQI_TRY(clqi_memory_wrap(context->device, data.host, operand->bytes, memory, error));
        bound->wrapped[index] = *memory;
    } else {
        bound->is_staged[index] = true;
        CLQI_TRY(clqi_context_stage(context, index, operand->bytes, memory, error));
        if (operand->access & CLQI_READ)
            CLQI_TRY(clqi_queue_write(context->device, *memory, data.host, operand->bytes, error));
    }
    return CLQ_OK;
}

static clq_status bind_and_queue(const clqi_prepared *prepared, const clqi_data *data, binding *bound, clq_error *error)
{
    clqi_device *device = prepared->context->device;
    const clqi_operation *operation = prepared->operation;
    const clqi_build *build = prepared->build;
    const clqi_variant *variant = build->variant;
    clqi_launch_plan plan = {.launches = {variant->fixed_launch}};
    if (variant->plan)
        variant->plan(prepared->parameters, clqi_device_traits(device), build->tunables, &plan);
    size_t launch_count = 0;
    while (launch_count < CLQI_MAX_LAUNCHES && plan.launches[launch_count].kernel)
        launch_count++;

    uint32_t count = 0;
    for (; count < operation->operand_count; count++)
        CLQI_TRY(bind_operand(prepared, count, data[count], bound, error));
    if (variant->uses_scratch)
        CLQI_TRY(clqi_context_stage(prepared->context, CLQI_SCRATCH_SLOT, plan.scratch_bytes,
                                    &bound->arguments[count++].memory, error));
    _Alignas(16) unsigned char values[CLQI_MAX_ARGUMENT_BYTES] = {0};
    operation->arguments(prepared->parameters, values);
    bound->arguments[count++] = (clqi_argument){.value = values, .bytes = operation->argument_bytes};
    CLQI_TRY(clqi_queue_launches(device, build->program, plan.launches, launch_count, bound->arguments, count, error));

    for (uint32_t i = 0; i < operation->operand_count; i++)
        if (bound->is_staged[i] && bound->operands[i].access & CLQI_WRITE)
            CLQI_TRY(
                clqi_queue_read(device, bound->arguments[i].memory, data[i].host, bound->operands[i].bytes, error));
    return CLQ_OK;
}

clq_status clqi_execute_start(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    binding bound = {0};
    prepared->operation->operands(prepared->parameters, bound.operands);
    const clq_status status = bind_and_queue(prepared, data, &bound, error);
    /* OpenCL keeps these until the commands that use them have finished. */
    for (size_t i = 0; i < CLQI_MAX_OPERANDS; i++)
        clqi_memory_release(bound.wrapped[i]);
    return status;
}

clq_status clqi_execute(const clqi_prepared *prepared, const clqi_data *data, double *seconds, clq_error *error)
{
    return clqi_queue_wait(prepared->context->device, clqi_execute_start(prepared, data, error), seconds, error);
}
