/* The report of a self-test, as it grows. */
#ifndef CLQI_JOBS_KERNELS_SELFTEST_H
#define CLQI_JOBS_KERNELS_SELFTEST_H

#include "jobs/kernels/report.h"
#include "ops/trials/selftest.h"

/* The caller sets `options`, and zeroes the rest. */
typedef struct clqi_tally {
    clq_selftest_options options;
    bool has_begun;
    clqi_draft draft;
    json_t *rows;
    size_t passed, failed, skipped;
    size_t shown_bytes;
} clqi_tally;

/* Empties the place for the report, and reads and checks the options. */
clq_status clqi_tally_prepare(clqi_tally *tally, const clq_selftest_options *given, clq_kernel_report **report,
                              clq_error *error);

/* Only the first call counts. */
void clqi_tally_begin(clqi_tally *tally, const clq_device_info *device);
void clqi_tally_add(clqi_tally *tally, const clqi_verdict *verdict, bool is_now_avoided);

/* Makes the report if `status` is CLQ_OK, and releases the tally either way. */
clq_status clqi_tally_finish(clqi_tally *tally, clq_status status, bool is_complete, clq_kernel_report **report,
                             clq_error *error);

/* clq_selftest_isolated() for clq_report(): it takes only the variants that suit the device, until `deadline`. */
clq_status clqi_selftest_until(const clq_context_options *context, const clq_selftest_options *options, double deadline,
                               clq_kernel_report **report, clq_error *error);

#endif
