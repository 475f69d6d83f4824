#include "dispatch/verify.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/memory.h"
#include "base/random.h"
#include "dispatch/execute.h"
#include "dispatch/sampler.h"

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
    const bool agrees =
        clqi_sampler_check(sampler, prepared->operation->sample_agrees, prepared->parameters, &mismatch);
    CLQI_TRY(sampler->status);
    return agrees ? CLQ_OK : report(&mismatch, error);
}

static clqi_sampler open_sampler(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    clqi_sampler sampler = {.context = prepared->context, .data = data, .error = error};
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
    clqi_sampler_close(&sampler);
    return status;
}

static clq_status execute_and_sample(const clqi_prepared *prepared, clqi_sampler *sampler, clq_error *error)
{
    clq_status status = clqi_execute_start(prepared, sampler->data, error);
    if (status == CLQ_OK)
        status = clqi_sampler_request(sampler, prepared->operation->sample_agrees, prepared->parameters);
    CLQI_TRY(clqi_queue_wait(prepared->context->device, status, NULL, error));
    return check_sample(prepared, sampler, error);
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

static void foresee(const clqi_prepared *prepared, const void *const *inputs, clqi_sampler *sampler, int rounds)
{
    const fenv_t mode = clqi_float_mode_reset();
    for (int round = 0; round < rounds && sampler->expectation_count < CLQI_MAX_EXPECTATIONS; round++)
        prepared->operation->foresee(prepared->parameters, inputs, sampler);
    clqi_float_mode_restore(&mode);
}

static clq_status check_expectations(const clqi_sampler *sampler, const void *const *results, clq_error *error)
{
    for (size_t i = 0; i < sampler->expectation_count; i++) {
        const clqi_expectation expected = sampler->expectations[i];
        const clqi_operand *operand = &sampler->operands[expected.operand];
        uint32_t actual = 0;
        memcpy(&actual, (const char *)results[expected.operand] + expected.index * operand->element_bytes,
               operand->element_bytes);
        if (!clqi_same_float_bits(actual, expected.bits))
            return report(&(clqi_mismatch){operand->name, expected.index, actual, expected.bits}, error);
    }
    return CLQ_OK;
}

static clq_status foresee_in_place(const clqi_prepared *prepared, clqi_sampler *sampler, int rounds, clq_error *error)
{
    /* A caller may have put work on these buffers in the queue. */
    CLQI_TRY(clqi_queue_wait(prepared->context->device, CLQ_OK, NULL, error));
    sampler->is_queue_idle = true;
    const void *arrays[CLQI_MAX_OPERANDS] = {0};
    for (uint32_t i = 0; i < prepared->operation->operand_count; i++)
        arrays[i] = fetch_whole(sampler, i);
    foresee(prepared, arrays, sampler, rounds);
    CLQI_TRY(clqi_execute(prepared, sampler->data, NULL, error));
    return check_expectations(sampler, arrays, error);
}

/* The operands that have some access, as they are at one point of the queue. */
typedef struct snapshot {
    const void *arrays[CLQI_MAX_OPERANDS];
    void *owned[CLQI_MAX_OPERANDS];
} snapshot;

static clq_status queue_snapshot(const clqi_sampler *sampler, clqi_access access, snapshot *taken, clq_error *error)
{
    for (uint32_t i = 0; i < CLQI_MAX_OPERANDS; i++) {
        const clqi_operand *operand = &sampler->operands[i];
        if (operand->bytes == 0 || !(operand->access & access)) {
            taken->arrays[i] = "";
            continue;
        }
        const clqi_data *data = &sampler->data[i];
        const bool will_change = access == CLQI_READ && operand->access & CLQI_WRITE;
        if (!data->buffer && !will_change) {
            taken->arrays[i] = data->host;
            continue;
        }
        taken->arrays[i] = taken->owned[i] = clqi_allocate(operand->bytes);
        if (!taken->owned[i])
            return CLQI_OUT_OF_MEMORY(error);
        if (data->buffer)
            CLQI_TRY(clqi_queue_read(sampler->context->device, data->buffer->memory, taken->owned[i], operand->bytes,
                                     error));
        else
            memcpy(taken->owned[i], data->host, operand->bytes);
    }
    return CLQ_OK;
}

/* The queue is in order, so the downloads before and after the run need only one wait. */
static clq_status foresee_from_snapshots(const clqi_prepared *prepared, clqi_sampler *sampler, int rounds,
                                         clq_error *error)
{
    snapshot before = {0}, after = {0};
    clq_status status = queue_snapshot(sampler, CLQI_READ, &before, error);
    if (status == CLQ_OK)
        status = clqi_execute_start(prepared, sampler->data, error);
    if (status == CLQ_OK)
        status = queue_snapshot(sampler, CLQI_WRITE, &after, error);
    status = clqi_queue_wait(prepared->context->device, status, NULL, error);
    if (status == CLQ_OK) {
        foresee(prepared, before.arrays, sampler, rounds);
        status = check_expectations(sampler, after.arrays, error);
    }
    free_each(before.owned);
    free_each(after.owned);
    return status;
}

clq_status clqi_execute_foreseen(const clqi_prepared *prepared, const clqi_data *data, int rounds, clq_error *error)
{
    clqi_sampler sampler = open_sampler(prepared, data, error);
    sampler.expectations = malloc(CLQI_MAX_EXPECTATIONS * sizeof *sampler.expectations);
    if (!sampler.expectations)
        return CLQI_OUT_OF_MEMORY(error);
    const clq_status status = prepared->context->info.shares_host_memory && !clqi_sampler_needs_transfers(&sampler)
                                  ? foresee_in_place(prepared, &sampler, rounds, error)
                                  : foresee_from_snapshots(prepared, &sampler, rounds, error);
    clqi_sampler_close(&sampler);
    return status;
}

/* Foreseeing on a discrete device downloads the operands, so only a seeded share of the runs is checked there: one that
 * keeps the transfers to a few percent of the work. */
static bool is_worth_foreseeing(const clqi_prepared *prepared, const clqi_sampler *sampler)
{
    if (prepared->context->info.shares_host_memory)
        return true;
    uint64_t download = 1;
    for (uint32_t i = 0; i < prepared->operation->operand_count; i++)
        if (sampler->data[i].buffer)
            download += sampler->operands[i].bytes * (sampler->operands[i].access == CLQI_READ_WRITE ? 2 : 1);
    const clqi_cost cost = prepared->operation->cost(prepared->parameters);
    const uint64_t allowance = 16384 + cost.bytes / 4096 + cost.operations / 65536;
    return clqi_random_below(&prepared->context->sample_state, download) < allowance;
}

static clq_status execute_unchecked(const clqi_prepared *prepared, const clqi_sampler *sampler, clq_error *error)
{
    bool must_wait = !prepared->context->defers_waits;
    for (uint32_t i = 0; i < prepared->operation->operand_count; i++)
        must_wait |= sampler->operands[i].bytes && !sampler->data[i].buffer;
    return must_wait ? clqi_execute(prepared, sampler->data, NULL, error)
                     : clqi_execute_start(prepared, sampler->data, error);
}

static clq_status execute_and_check(const clqi_prepared *prepared, clqi_sampler *sampler, clq_error *error)
{
    const clq_verify amount = prepared->context->verify;
    if (amount == CLQ_VERIFY_ALL) {
        void *owned[CLQI_MAX_OPERANDS] = {0};
        const clq_status status = execute_and_recompute(prepared, sampler, owned, error);
        free_each(owned);
        return status;
    }
    if (amount == CLQ_VERIFY_OFF || (prepared->operation->foresee && !is_worth_foreseeing(prepared, sampler)))
        return execute_unchecked(prepared, sampler, error);
    return prepared->operation->foresee ? clqi_execute_foreseen(prepared, sampler->data, 1, error)
                                        : execute_and_sample(prepared, sampler, error);
}

clq_status clqi_execute_verified(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    clqi_sampler sampler = open_sampler(prepared, data, error);
    const clq_status status = execute_and_check(prepared, &sampler, error);
    clqi_sampler_close(&sampler);
    if (status == CLQ_MISMATCH)
        clqi_error_prefix(error, "%s gave a wrong result on %s", prepared->build->variant->name,
                          prepared->context->info.name);
    return status;
}
