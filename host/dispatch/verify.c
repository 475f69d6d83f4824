#include "dispatch/verify.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/memory.h"
#include "base/random.h"
#include "dispatch/execute.h"

enum {
    MAX_EXPECTATIONS = 4096,
};

typedef struct expectation {
    uint32_t operand, bits;
    uint64_t index;
} expectation;

struct clqi_sampler {
    const clqi_data *data;
    clqi_operand operands[CLQI_MAX_OPERANDS];
    void *mirrors[CLQI_MAX_OPERANDS]; /* of device buffers; only the fetched pages are ever touched */
    bool is_queue_idle;
    uint64_t *random_state;
    expectation *expectations;
    size_t expectation_count;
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

void clqi_sampler_expect(clqi_sampler *sampler, uint32_t operand, uint64_t index, uint32_t bits)
{
    if (sampler->expectation_count < MAX_EXPECTATIONS)
        sampler->expectations[sampler->expectation_count++] = (expectation){operand, bits, index};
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

static clq_status check_expectation(clqi_sampler *sampler, expectation expected, clq_error *error)
{
    const clqi_operand *operand = &sampler->operands[expected.operand];
    const uint64_t at = expected.index * operand->element_bytes;
    const unsigned char *bytes = clqi_sampler_fetch(sampler, expected.operand, at, operand->element_bytes);
    CLQI_TRY(sampler->status);
    uint32_t actual = 0;
    memcpy(&actual, bytes + at, operand->element_bytes);
    if (clqi_same_float_bits(actual, expected.bits))
        return CLQ_OK;
    return report(&(clqi_mismatch){operand->name, expected.index, actual, expected.bits}, error);
}

static clq_status foresee_and_execute(const clqi_prepared *prepared, clqi_sampler *sampler, int rounds,
                                      clq_error *error)
{
    /* With no launches, this waits for whatever a caller has put in the queue. */
    CLQI_TRY(clqi_program_run(prepared->context->device, prepared->build->program, NULL, 0, NULL, 0, NULL, error));
    sampler->is_queue_idle = true;
    const void *inputs[CLQI_MAX_OPERANDS] = {0};
    for (uint32_t i = 0; i < prepared->operation->operand_count; i++)
        if (sampler->operands[i].access & CLQI_READ)
            inputs[i] = fetch_whole(sampler, i);
    CLQI_TRY(sampler->status);
    const fenv_t mode = clqi_float_mode_reset();
    for (int round = 0; round < rounds && sampler->expectation_count < MAX_EXPECTATIONS; round++)
        prepared->operation->foresee(prepared->parameters, inputs, sampler);
    clqi_float_mode_restore(&mode);
    CLQI_TRY(clqi_execute(prepared, sampler->data, NULL, error));
    for (size_t i = 0; i < sampler->expectation_count; i++)
        CLQI_TRY(check_expectation(sampler, sampler->expectations[i], error));
    return CLQ_OK;
}

clq_status clqi_execute_foreseen(const clqi_prepared *prepared, const clqi_data *data, int rounds, clq_error *error)
{
    clqi_sampler sampler = open_sampler(prepared, data, error);
    sampler.expectations = malloc(MAX_EXPECTATIONS * sizeof *sampler.expectations);
    const clq_status status =
        sampler.expectations ? foresee_and_execute(prepared, &sampler, rounds, error) : CLQI_OUT_OF_MEMORY(error);
    free(sampler.expectations);
    free_each(sampler.mirrors);
    return status;
}

/* Foreseeing on a discrete device downloads the operands, so only a seeded share of the runs is checked there: one that
 * keeps the transfers to a few percent of the work. */
static bool is_worth_foreseeing(const clqi_prepared *prepared, const clqi_data *data)
{
    if (prepared->context->info.shares_host_memory)
        return true;
    clqi_operand operands[CLQI_MAX_OPERANDS];
    prepared->operation->operands(prepared->parameters, operands);
    uint64_t download = 1;
    for (uint32_t i = 0; i < prepared->operation->operand_count; i++)
        download += data[i].buffer && operands[i].access & CLQI_READ ? operands[i].bytes : 0;
    const clqi_cost cost = prepared->operation->cost(prepared->parameters);
    const uint64_t allowance = 16384 + cost.bytes / 4096 + cost.operations / 65536;
    return clqi_random_below(&prepared->context->sample_state, download) < allowance;
}

static clq_status execute_and_check(const clqi_prepared *prepared, const clqi_data *data, clq_error *error)
{
    if (prepared->context->verify != CLQ_VERIFY_ALL && prepared->operation->foresee)
        return prepared->context->verify != CLQ_VERIFY_OFF && is_worth_foreseeing(prepared, data)
                   ? clqi_execute_foreseen(prepared, data, 1, error)
                   : clqi_execute(prepared, data, NULL, error);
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
