/* Holding one variant against the reference. */
#ifndef CLQI_OPS_TRIALS_SELFTEST_H
#define CLQI_OPS_TRIALS_SELFTEST_H

#include "clquant/bench.h"
#include "dispatch/avoidance.h"
#include "ops/trials/selection.h"

typedef struct clqi_verdict {
    const clqi_variant *variant;
    bool runs; /* on this device */
    size_t programs;
    size_t failures;
    bool has_large_case;
    bool is_final;
    bool calls_for_avoidance; /* the check before its first use would miss the failure, or not survive it */
    clq_error first_failure;
} clqi_verdict;

/* It gets each verdict twice: before the test, and when it is final. Returning false then ends the run. */
typedef bool (*clqi_verdict_listener)(void *user, const clqi_verdict *verdict);

/* Tests the selected variants, but for the first `skipped`. One that the context avoids fails without being run. */
clq_status clqi_selftest_run(const clqi_selection *selection, clq_selftest_depth depth, size_t skipped,
                             clqi_verdict_listener listener, void *user, clq_error *error);

#endif
