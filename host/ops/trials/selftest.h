/* Holding one variant against the reference. */
#ifndef CLQI_OPS_TRIALS_SELFTEST_H
#define CLQI_OPS_TRIALS_SELFTEST_H

#include "clquant/bench.h"
#include "ops/trials/selection.h"

typedef struct clqi_verdict {
    const char *variant;
    bool runs; /* on this device */
    size_t programs;
    size_t failures;
    bool has_large_case;
    clq_error first_failure;
} clqi_verdict;

/* Calls `on_verdict` after each selected variant. */
clq_status clqi_selftest_run(const clqi_selection *selection, clq_selftest_depth depth,
                             void (*on_verdict)(void *user, const clqi_verdict *verdict), void *user, clq_error *error);

#endif
