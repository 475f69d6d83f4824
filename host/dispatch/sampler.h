/* How a check reaches the data of a run, wherever that lies. */
#ifndef CLQI_DISPATCH_SAMPLER_H
#define CLQI_DISPATCH_SAMPLER_H

#include "dispatch/collection.h"

enum {
    CLQI_MAX_EXPECTATIONS = 4096,
};

typedef struct clqi_expectation {
    uint32_t operand, bits;
    uint64_t index;
} clqi_expectation;

/* Its user sets `context`, `data`, `operands` and `error`, and zeroes the rest. */
struct clqi_sampler {
    clq_context *context;
    const clqi_data *data;
    clqi_operand operands[CLQI_MAX_OPERANDS];
    clq_error *error;
    clq_status status; /* of fetching */
    bool is_listing;
    bool is_queue_idle;
    clqi_collection collection;
    void *mirrors[CLQI_MAX_OPERANDS]; /* of device buffers; only the fetched pages are ever touched */
    clqi_expectation *expectations;
    size_t expectation_count;
};

typedef bool (*clqi_sample_check)(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch);

/* Whether some operand lies where the host cannot reach it. */
bool clqi_sampler_needs_transfers(const clqi_sampler *sampler);

/* Queues the transfer of all that `check` will fetch. Wait for the queue before clqi_sampler_check(). */
clq_status clqi_sampler_request(clqi_sampler *sampler, clqi_sample_check check, const void *parameters);

/* Returns what `check` does, unless the sampler's status is a failure afterwards. */
bool clqi_sampler_check(clqi_sampler *sampler, clqi_sample_check check, const void *parameters,
                        clqi_mismatch *mismatch);

void clqi_sampler_close(clqi_sampler *sampler);

#endif
