/* Short forms for tests of calibration. */
#ifndef CLQ_TESTS_CALIBRATION_H
#define CLQ_TESTS_CALIBRATION_H

#include "support/check.h"

enum {
    CALIBRATION_CONTEXTS = 4,
};

/* A cmocka group's setup and teardown. They fill `calibration_contexts`: the reference, the CPU variants, the GPU
 * variants, and those again as a lesser device. Warnings collect in `calibration_warnings`, a line each. */
int open_calibration_contexts(void **state);
int close_calibration_contexts(void **state);
extern clq_context *calibration_contexts[CALIBRATION_CONTEXTS];
extern char calibration_warnings[8192];

clq_calibrator *make_calibrator(clq_context *context, uint32_t bins);
void observe_values(clq_calibrator *calibrator, const char *name, clq_dtype dtype, const void *values, uint64_t count);
void assert_same_state(const clq_calibrator *calibrator, const clq_calibrator *other);

/* The range of the first tensor, without its name. */
clq_range first_range(const clq_calibrator *calibrator, const clq_calibrate_options *options);

#endif
