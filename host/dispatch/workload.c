#include "dispatch/workload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "base/size.h"
#include "dispatch/execute.h"
#include "dispatch/verify.h"

enum {
    POISON = 0xA5,
    /* The reference recomputes this much in about a second. */
    WHOLE_BYTES = 64 << 20,
    WHOLE_OPERATIONS = 500 << 20,
    SAMPLE_ROUNDS = 256,
    FEW_RUNS = 5,
    MOST_RUNS = 1001,
    TRANSFER_RUNS = 3,
};

struct clqi_workload {
    clq_context *context;
    const clqi_operation *operation;
    clqi_case problem;
    clqi_operand operands[CLQI_MAX_OPERANDS];
    void *host[CLQI_MAX_OPERANDS];
    void *initial[CLQI_MAX_OPERANDS];  /* of what is both read and written */
    void *expected[CLQI_MAX_OPERANDS]; /* of what is written, if it is checked whole */
    clqi_data on_host[CLQI_MAX_OPERANDS];
    clqi_data on_device[CLQI_MAX_OPERANDS];
    const clqi_build *checked;
};

const clqi_case *clqi_workload_case(const clqi_workload *workload)
{
    return &workload->problem;
}

bool clqi_workload_is_checked_whole(const clqi_workload *workload)
{
    const clqi_cost cost = workload->operation->cost(workload->problem.parameters);
    return workload->context->verify == CLQ_VERIFY_ALL ||
           (cost.bytes <= WHOLE_BYTES && cost.operations <= WHOLE_OPERATIONS);
}

static clq_status allocate_operand(clqi_workload *workload, uint32_t index, clq_error *error)
{
    const uint64_t bytes = workload->operands[index].bytes;
    if (bytes > workload->context->info.max_buffer_bytes)
        return CLQI_FAIL(error, CLQ_OUT_OF_MEMORY, "%s does not fit in the device's largest buffer",
                         workload->operands[index].name);
    workload->on_host[index].host = workload->host[index] = clqi_allocate(bytes);
    if (!workload->host[index])
        return CLQI_OUT_OF_MEMORY(error);
    if (!workload->context->info.shares_host_memory)
        return clq_buffer_create(workload->context, bytes, &workload->on_device[index].buffer, error);
    workload->on_device[index] = workload->on_host[index];
    return CLQ_OK;
}

static clq_status duplicate(const clqi_workload *workload, uint32_t index, void **copy, clq_error *error)
{
    const clqi_operand *operand = &workload->operands[index];
    *copy = clqi_allocate(operand->bytes);
    if (!*copy)
        return CLQI_OUT_OF_MEMORY(error);
    if (operand->access & CLQI_READ)
        memcpy(*copy, workload->host[index], operand->bytes);
    else
        memset(*copy, POISON ^ 0xFF, operand->bytes);
    return CLQ_OK;
}

/* Lists the reference's operands, which are its own outputs and the shared inputs. */
static void list_expected(const clqi_workload *workload, void **expected)
{
    for (uint32_t i = 0; i < workload->operation->operand_count; i++)
        expected[i] = workload->expected[i] ? workload->expected[i] : workload->host[i];
}

/* Moves the operands that have any bit of `access`. */
static clq_status transfer(const clqi_workload *workload, clqi_access access, bool is_upload, clq_error *error)
{
    for (uint32_t i = 0; i < workload->operation->operand_count; i++) {
        clq_buffer *buffer = workload->on_device[i].buffer;
        const uint64_t bytes = workload->operands[i].bytes;
        if (buffer && workload->operands[i].access & access)
            CLQI_TRY(is_upload ? clq_buffer_write(buffer, 0, workload->host[i], bytes, error)
                               : clq_buffer_read(buffer, 0, workload->host[i], bytes, error));
    }
    return CLQ_OK;
}

static clq_status populate(clqi_workload *workload, clq_error *error)
{
    const clqi_operation *operation = workload->operation;
    operation->operands(workload->problem.parameters, workload->operands);
    for (uint32_t i = 0; i < operation->operand_count; i++)
        CLQI_TRY(allocate_operand(workload, i, error));
    const fenv_t mode = clqi_float_mode_reset();
    operation->fill(&workload->problem, workload->host);
    clqi_float_mode_restore(&mode);
    const bool is_whole = clqi_workload_is_checked_whole(workload);
    for (uint32_t i = 0; i < operation->operand_count; i++) {
        if (workload->operands[i].access == CLQI_READ_WRITE)
            CLQI_TRY(duplicate(workload, i, &workload->initial[i], error));
        if (is_whole && workload->operands[i].access & CLQI_WRITE)
            CLQI_TRY(duplicate(workload, i, &workload->expected[i], error));
    }
    void *expected[CLQI_MAX_OPERANDS] = {0};
    list_expected(workload, expected);
    return is_whole ? clqi_run_reference(operation, workload->problem.parameters, expected, error) : CLQ_OK;
}

clq_status clqi_workload_create(clq_context *context, const clqi_operation *operation, const clqi_case *problem,
                                clqi_workload **created, clq_error *error)
{
    clqi_workload *workload = malloc(sizeof *workload);
    if (!workload)
        return CLQI_OUT_OF_MEMORY(error);
    *workload = (clqi_workload){.context = context, .operation = operation, .problem = *problem};
    const clq_status status = populate(workload, error);
    if (status == CLQ_OK) {
        *created = workload;
        return CLQ_OK;
    }
    clqi_error_prefix(error, "%s %s", operation->name, problem->name.chars);
    clqi_workload_destroy(workload);
    return status;
}

void clqi_workload_destroy(clqi_workload *workload)
{
    for (size_t i = 0; workload && i < CLQI_MAX_OPERANDS; i++) {
        clq_buffer_destroy(workload->on_device[i].buffer);
        free(workload->host[i]);
        free(workload->initial[i]);
        free(workload->expected[i]);
    }
    free(workload);
}

static clqi_prepared unpacked(const clqi_workload *workload, const clqi_build *build)
{
    return (clqi_prepared){workload->context, workload->operation, workload->problem.parameters, build, NULL};
}

static clq_status run_and_compare(clqi_workload *workload, clqi_prepared *prepared, clq_error *error)
{
    for (uint32_t i = 0; i < workload->operation->operand_count; i++) {
        if (workload->initial[i])
            memcpy(workload->host[i], workload->initial[i], workload->operands[i].bytes);
        else if (workload->operands[i].access == CLQI_WRITE)
            memset(workload->host[i], POISON, workload->operands[i].bytes);
    }
    CLQI_TRY(transfer(workload, CLQI_READ_WRITE, true, error));
    CLQI_TRY(clqi_pack(prepared, workload->on_host, error));
    if (workload->operation->foresee && !clqi_workload_is_checked_whole(workload))
        return clqi_execute_foreseen(prepared, workload->on_device, SAMPLE_ROUNDS, error);
    CLQI_TRY(clqi_execute(prepared, workload->on_device, NULL, error));
    CLQI_TRY(transfer(workload, CLQI_WRITE, false, error));
    if (clqi_workload_is_checked_whole(workload)) {
        void *expected[CLQI_MAX_OPERANDS] = {0};
        list_expected(workload, expected);
        return clqi_compare_results(workload->operation, prepared->parameters, workload->host, expected, error);
    }
    const double deadline = clqi_now() + 0.1;
    for (int round = 0; round < SAMPLE_ROUNDS && (round == 0 || clqi_now() < deadline); round++)
        CLQI_TRY(clqi_check_sample(prepared, workload->on_host, error));
    return CLQ_OK;
}

clq_status clqi_workload_check(clqi_workload *workload, const clqi_build *build, clq_error *error)
{
    if (build->failure.status != CLQ_OK)
        return CLQI_FAIL(error, build->failure.status, "%s", build->failure.message);
    clqi_prepared prepared = unpacked(workload, build);
    const clq_status status = run_and_compare(workload, &prepared, error);
    clqi_release(&prepared);
    if (status == CLQ_OK)
        workload->checked = build;
    else
        clqi_error_prefix(error, "%s failed on %s", build->variant->name, workload->problem.name.chars);
    return status;
}

static int compare_seconds(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static clqi_timing summarize(double *seconds, uint32_t runs)
{
    qsort(seconds, runs, sizeof *seconds, compare_seconds);
    /* A coarse clock can give 0. */
    const double median = fmax((seconds[(runs - 1) / 2] + seconds[runs / 2]) / 2, 1e-9);
    return (clqi_timing){median, seconds[0], (seconds[runs - 1 - runs / 4] - seconds[runs / 4]) / median, runs};
}

static clq_status time_runs(const clqi_workload *workload, const clqi_prepared *prepared, double budget,
                            const clqi_workload *evictor, clqi_timing *timing, clq_error *error)
{
    double seconds[MOST_RUNS];
    uint32_t runs = 0;
    const double warm_up = clqi_now();
    do
        CLQI_TRY(clqi_execute(prepared, workload->on_device, &seconds[0], error));
    while (clqi_now() - warm_up < budget / 10);
    /* A variant that is far too slow to matter is timed only once. */
    const bool is_hopeless = seconds[0] > fmax(1, FEW_RUNS * budget);
    const double start = clqi_now();
    for (; !is_hopeless && runs < MOST_RUNS && (runs < FEW_RUNS || clqi_now() - start < budget); runs++) {
        if (evictor) {
            const clqi_prepared eviction = unpacked(evictor, evictor->checked);
            CLQI_TRY(clqi_execute(&eviction, evictor->on_device, NULL, error));
        }
        CLQI_TRY(clqi_execute(prepared, workload->on_device, &seconds[runs], error));
    }
    *timing = summarize(seconds, is_hopeless ? 1 : runs);
    return CLQ_OK;
}

clq_status clqi_workload_time(clqi_workload *workload, const clqi_build *build, double seconds,
                              const clqi_workload *evictor, clqi_timing *timing, clq_error *error)
{
    clqi_prepared prepared = unpacked(workload, build);
    clq_status status = clqi_pack(&prepared, workload->on_host, error);
    if (status == CLQ_OK)
        status = time_runs(workload, &prepared, seconds, evictor, timing, error);
    clqi_release(&prepared);
    return status;
}

static clq_status time_transfer(const clqi_workload *workload, bool is_upload, double *median, clq_error *error)
{
    double seconds[TRANSFER_RUNS];
    for (int run = 0; run < TRANSFER_RUNS; run++) {
        const double start = clqi_now();
        CLQI_TRY(transfer(workload, is_upload ? CLQI_READ : CLQI_WRITE, is_upload, error));
        seconds[run] = clqi_now() - start;
    }
    *median = summarize(seconds, TRANSFER_RUNS).median;
    return CLQ_OK;
}

clq_status clqi_workload_time_transfers(clqi_workload *workload, double *upload, double *download, clq_error *error)
{
    *upload = *download = 0;
    if (workload->context->info.shares_host_memory)
        return CLQ_OK;
    CLQI_TRY(time_transfer(workload, true, upload, error));
    return time_transfer(workload, false, download, error);
}
