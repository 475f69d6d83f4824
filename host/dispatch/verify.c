#include "dispatch/verify.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/memory.h"
#include "base/random.h"
#include "dispatch/execute.h"

struct clqi_sampler {
    const clqi_data *data;
    clqi_operand operands[CLQI_MAX_OPERANDS];
    void *mirrors[CLQI_MAX_OPERANDS]; /* of device buffers; only the fetched pages are ever touched */
    bool is_queue_idle;
    uint64_t *random_state;
    clq_status status;
    clq_error *error;
};

const void *clqi_sampler_fetch(clqi_sampler *sampler, uint32_t operand, uint64_t first_byte, uint64_t bytes)
{
    const clqi_data *data = &sampler->data[operand];
    if (sampler->operands[operand].bytes == 0)
        return "";
    if (!data->buffer)
        return data->host;
    if (sampler->is_queue_idle && clqi_memory_host(data->buffer->memory))
        return clqi_memory_host(data->buffer->memory);
    void **mirror = &sampler->mirrors[operand];
    if (sampler->status == CLQ_OK && !*mirror) {
        *mirror = malloc(sampler->operands[operand].bytes);
        if (!*mirror)
            sampler->status = CLQI_OUT_OF_MEMORY(sampler->error);
    }
    if (sampler->status == CLQ_OK)
        sampler->status =
            clq_buffer_read(data->buffer, first_byte, (char *)*mirror + first_byte, bytes, sampler->error);
    return sampler->status == CLQ_OK ? *mirror : NULL;
}

uint64_t clqi_sampler_pick(clqi_sampler *sampler, uint32_t turn, uint64_t count)
{
    return turn == 0 ? 0 : turn == 1 ? count - 1 : clqi_random_below(sampler->random_state, count);
}

bool clqi_bytes_agree(const clqi_operand *operand, uint64_t first_byte, const void *actual, const void *expected,
                      uint64_t bytes, clqi_mismatch *mismatch)
{
    if (bytes == 0 || memcmp(actual, expected, bytes) == 0)
        return true;
    const size_t size = operand->element_bytes;
    uint64_t at = 0;
    while (memcmp((const char *)actual + at, (const char *)expected + at, size) == 0)
        at += size;
    *mismatch = (clqi_mismatch){.operand = operand->name, .index = (first_byte + at) / size};
    memcpy(&mismatch->actual, (const char *)actual + at, size);
    memcpy(&mismatch->expected, (const char *)expected + at, size);
    return false;
}

bool clqi_outputs_agree(const clqi_operation *operation, const void *parameters, void *const *actual,
                        void *const *expected, clqi_mismatch *mismatch)
{
    clqi_operand operands[CLQI_MAX_OPERANDS];
    operation->operands(parameters, operands);
    for (uint32_t i = 0; i < operation->operand_count; i++)
        if (operands[i].access & CLQI_WRITE &&
            !clqi_bytes_agree(&operands[i], 0, actual[i], expected[i], operands[i].bytes, mismatch))
            return false;
    return true;
}

clq_status clqi_run_reference(const clqi_operation *operation, const void *parameters, void *const *data,
                              clq_error *error)
{
    const fenv_t mode = clqi_float_mode_reset();
    const bool is_done = operation->reference(parameters, data);
    clqi_float_mode_restore(&mode);
    return is_done ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static clq_status report(const clqi_mismatch *mismatch, clq_error *error)
{
    return CLQI_FAIL(error, CLQ_MISMATCH, "%s[%" PRIu64 "] is 0x%" PRIx64 " where the reference has 0x%" PRIx64,
                     mismatch->operand, mismatch->index, mismatch->actual, mismatch->expected);
}

clq_status clqi_compare_results(const clqi_operation *operation, const void *parameters, void *const *actual,
                                void *const *expected, clq_error *error)
{
    clqi_mismatch mismatch = {.operand = "result"};
    const fenv_t mode = clqi_float_mode_reset();
    const bool agrees = operation->agrees ? operation->agrees(parameters, actual, expected, &mismatch)
                                          : clqi_outputs_agree(operation, parameters, actual, expected, &mismatch);
    clqi_float_mode_restore(&mode);
    return agrees ? CLQ_OK : report(&mismatch, error);
}

static clq_status check_sample(const clqi_prepared *prepared, clqi_sampler *sampler, clq_error *error)
{
    clqi_mismatch mismatch = {.operand = "result"};
    sampler->is_queue_idle = true;
    const fenv_t mode = clqi_float_mode_reset();
    const bool agrees = prepared->operation->sample_agrees(prepared->parameters, sampler, &mismatch);
    clqi_float_mode_restore(&mode);
    CLQI_TRY(sampler->status);
    return agrees ? CLQ_OK : report(&mismatch, error);
}

static clqi_sampler open_sampler(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    clqi_sampler sampler = {.data = data, .random_state = &prepared->context->sample_state, .error = error};
    prepared->operation->operands(prepared->parameters, sampler.operands);
    return sampler;
}

static void free_each(void *const *arrays)
{
    for (size_t i = 0; i < CLQI_MAX_OPERANDS; i++)
        free(arrays[i]);
}

clq_status clqi_check_sample(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    clqi_sampler sampler = open_sampler(prepared, data, error);
    const clq_status status = check_sample(prepared, &sampler, error);
    free_each(sampler.mirrors);
    return status;
}

static void *fetch_whole(clqi_sampler *sampler, uint32_t operand)
{
    return (void *)clqi_sampler_fetch(sampler, operand, 0, sampler->operands[operand].bytes);
}

/* `owned` gets the memory for the reference's outputs. */
static clq_status execute_and_recompute(const clqi_prepared *prepared, clqi_sampler *sampler, void **owned,
                                        clq_error *error)
{
    const clqi_operation *operation = prepared->operation;
    void *expected[CLQI_MAX_OPERANDS] = {0};
    void *actual[CLQI_MAX_OPERANDS] = {0};
    for (uint32_t i = 0; i < operation->operand_count; i++) {
        const clqi_operand *operand = &sampler->operands[i];
        actual[i] = expected[i] = operand->access & CLQI_READ ? fetch_whole(sampler, i) : NULL;
        CLQI_TRY(sampler->status);
        if (!(operand->access & CLQI_WRITE))
            continue;
        expected[i] = owned[i] = clqi_allocate(operand->bytes);
        if (!owned[i])
            return CLQI_OUT_OF_MEMORY(error);
        if (actual[i])
            memcpy(owned[i], actual[i], operand->bytes);
    }
    CLQI_TRY(clqi_execute(prepared, sampler->data, NULL, error));
    sampler->is_queue_idle = true;
    for (uint32_t i = 0; i < operation->operand_count; i++)
        if (sampler->operands[i].access & CLQI_WRITE)
            actual[i] = fetch_whole(sampler, i);
    CLQI_TRY(sampler->status);
    CLQI_TRY(clqi_run_reference(operation, prepared->parameters, expected, error));
    return clqi_compare_results(operation, prepared->parameters, actual, expected, error);
}

static clq_status execute_and_check(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    if (prepared->context->verify != CLQ_VERIFY_ALL) {
        CLQI_TRY(clqi_execute(prepared, data, NULL, error));
        return prepared->context->verify == CLQ_VERIFY_OFF ? CLQ_OK : clqi_check_sample(prepared, data, error);
    }
    clqi_sampler sampler = open_sampler(prepared, data, error);
    void *owned[CLQI_MAX_OPERANDS] = {0};
    const clq_status status = execute_and_recompute(prepared, &sampler, owned, error);
    free_each(sampler.mirrors);
    free_each(owned);
    return status;
}

clq_status clqi_execute_verified(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    const clq_status status = execute_and_check(prepared, data, error);
    if (status == CLQ_MISMATCH)
        clqi_error_prefix(error, "%s gave a wrong result on %s", prepared->build->variant->name,
                          prepared->context->info.name);
    return status;
}
