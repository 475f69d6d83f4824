/* The histogram of one batch, with its extremes. */
#ifndef CLQI_OPS_CALIBRATION_HISTOGRAM_H
#define CLQI_OPS_CALIBRATION_HISTOGRAM_H

#include "dispatch/operation.h"
#include "reference/histogram.h"

/* Its parameters are a clqi_batch_problem. Its operands are the values and a clqi_batch. */
extern const clqi_operation clqi_histogram_operation;

enum {
    CLQI_HISTOGRAM_VALUES,
    CLQI_HISTOGRAM_BATCH,
};

/* Adds `values` to `histogram`, a piece at a time; `batch` is work space of clqi_batch_bytes(). A failure adds nothing.
 * `limit` is as in clqi_batch_problem. */
clq_status clqi_histogram_observe(clq_context *context, const clq_tensor *values, uint32_t limit, clqi_batch *batch,
                                  clqi_histogram *histogram, clq_error *error);

/* The descriptor's generators, in histogram_cases.c. */
bool clqi_histogram_program_case(uint32_t index, clqi_case *result);
bool clqi_histogram_hard_case(const void *like, uint32_t index, clqi_case *result);
bool clqi_histogram_bench_case(uint32_t index, clqi_case *result);
clq_status clqi_histogram_requested_case(const clqi_request *request, clqi_case *result, clq_error *error);
void clqi_histogram_fill(const clqi_case *problem, void *const *data);

#endif
