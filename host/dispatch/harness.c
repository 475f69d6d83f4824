#include "dispatch/harness.h"

#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/memory.h"
#include "dispatch/execute.h"
#include "dispatch/verify.h"

enum {
    GUARD_BYTES = 4096,
    POISON = 0xA5,
};

/* One operand between two guards. Without shared memory the device holds a copy of all three. */
typedef struct guarded {
    clqi_operand operand;
    unsigned char *host;
    clqi_memory *whole;
    clq_buffer inner;
    void *expected;
} guarded;

static uint64_t whole_bytes(const guarded *array)
{
    return array->operand.bytes + 2 * GUARD_BYTES;
}

static clq_status allocate(guarded *array, clq_error *error)
{
    array->host = clqi_allocate(whole_bytes(array));
    array->expected = clqi_allocate(array->operand.bytes);
    if (!array->host || !array->expected)
        return CLQI_OUT_OF_MEMORY(error);
    memset(array->host, POISON, whole_bytes(array));
    /* The two sides are poisoned with different bytes, so a byte that neither writes cannot agree. */
    memset(array->expected, POISON ^ 0xFF, array->operand.bytes);
    return CLQ_OK;
}

static clq_status upload(clq_context *context, guarded *array, clqi_data *data, clq_error *error)
{
    if (context->info.shares_host_memory || array->operand.bytes == 0)
        return CLQ_OK;
    array->inner = (clq_buffer){.context = context, .bytes = array->operand.bytes};
    *data = (clqi_data){.buffer = &array->inner};
    /* An input has no guards there, so that a simulator sees a read past its end. */
    if (array->operand.access == CLQI_READ) {
        CLQI_TRY(clqi_memory_create(context->device, array->operand.bytes, &array->inner.memory, error));
        return clqi_memory_write(array->inner.memory, 0, array->host + GUARD_BYTES, array->operand.bytes, error);
    }
    CLQI_TRY(clqi_memory_create(context->device, whole_bytes(array), &array->whole, error));
    CLQI_TRY(clqi_memory_write(array->whole, 0, array->host, whole_bytes(array), error));
    return clqi_memory_slice(array->whole, GUARD_BYTES, array->operand.bytes, &array->inner.memory, error);
}

static clq_status download_and_check_guards(const guarded *array, clq_error *error)
{
    if (array->whole)
        CLQI_TRY(clqi_memory_read(array->whole, 0, array->host, whole_bytes(array), error));
    else if (array->inner.memory)
        CLQI_TRY(clqi_memory_read(array->inner.memory, 0, array->host + GUARD_BYTES, array->operand.bytes, error));
    const unsigned char *after = array->host + GUARD_BYTES + array->operand.bytes;
    for (size_t i = 0; i < GUARD_BYTES; i++)
        if (array->host[i] != POISON || after[i] != POISON)
            return CLQI_FAIL(error, CLQ_MISMATCH, "it wrote outside %s", array->operand.name);
    if (array->operand.access == CLQI_READ &&
        memcmp(array->host + GUARD_BYTES, array->expected, array->operand.bytes) != 0)
        return CLQI_FAIL(error, CLQ_MISMATCH, "it changed %s, which is read-only", array->operand.name);
    return CLQ_OK;
}

static clq_status run_case(clqi_prepared *prepared, const clqi_case *problem, guarded *arrays, clq_error *error)
{
    const clqi_operation *operation = prepared->operation;
    const uint32_t count = operation->operand_count;
    clqi_operand operands[CLQI_MAX_OPERANDS];
    void *actual[CLQI_MAX_OPERANDS] = {0};
    void *expected[CLQI_MAX_OPERANDS] = {0};
    clqi_data data[CLQI_MAX_OPERANDS] = {0};
    operation->operands(problem->parameters, operands);
    for (uint32_t i = 0; i < count; i++) {
        arrays[i].operand = operands[i];
        CLQI_TRY(allocate(&arrays[i], error));
        data[i].host = actual[i] = arrays[i].host + GUARD_BYTES;
        expected[i] = arrays[i].expected;
    }
    const fenv_t mode = clqi_float_mode_reset();
    operation->fill(problem, actual);
    clqi_float_mode_restore(&mode);

    CLQI_TRY(clqi_pack(prepared, data, error));
    for (uint32_t i = 0; i < count; i++) {
        if (operands[i].access & CLQI_READ)
            memcpy(expected[i], actual[i], operands[i].bytes);
        CLQI_TRY(upload(prepared->context, &arrays[i], &data[i], error));
    }
    CLQI_TRY(clqi_execute(prepared, data, NULL, error));
    for (uint32_t i = 0; i < count; i++)
        CLQI_TRY(download_and_check_guards(&arrays[i], error));
    CLQI_TRY(clqi_run_reference(operation, problem->parameters, expected, error));
    return clqi_compare_results(operation, problem->parameters, actual, expected, error);
}

clq_status clqi_check_case(clq_context *context, const clqi_operation *operation, const clqi_build *build,
                           const clqi_case *problem, clq_error *error)
{
    clqi_prepared prepared = {context, operation, problem->parameters, build, NULL};
    guarded arrays[CLQI_MAX_OPERANDS] = {0};
    const clq_status status = run_case(&prepared, problem, arrays, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "case %s", problem->name.chars);
    for (size_t i = 0; i < CLQI_MAX_OPERANDS; i++) {
        clqi_memory_release(arrays[i].inner.memory);
        clqi_memory_release(arrays[i].whole);
        free(arrays[i].host);
        free(arrays[i].expected);
    }
    clqi_release(&prepared);
    return status;
}

clq_status clqi_check_hard_cases(clq_context *context, const clqi_operation *operation, const clqi_build *build,
                                 const void *like, clq_error *error)
{
    uint32_t checked = 0;
    for (uint32_t index = 0;; index++) {
        clqi_case problem = {0};
        if (!operation->hard_case(like, index, &problem))
            break;
        if (!clqi_variant_applies(context, build->variant, problem.parameters))
            continue;
        CLQI_TRY(clqi_check_case(context, operation, build, &problem, error));
        checked++;
    }
    return checked ? CLQ_OK : CLQI_FAIL(error, CLQ_MISMATCH, "it accepts none of the hard cases, so it is untested");
}
