/* Checking and timing every variant on every case. */
#ifndef CLQI_OPS_TRIALS_BENCH_H
#define CLQI_OPS_TRIALS_BENCH_H

#include "ops/trials/limits.h"
#include "ops/trials/user_kernel.h"

typedef struct clqi_entry {
    const char *variant;
    bool is_default;
    clq_error failure; /* CLQ_OK if it is ranked */
    clqi_timing timing;
    double baseline; /* its median in an earlier run, or 0; left to the caller */
} clqi_entry;

/* One case, and the variants that took it: fastest first, then those that failed. */
typedef struct clqi_contest {
    struct clqi_contest *next;
    const char *operation;
    clqi_text name;
    clqi_cost cost;
    clqi_bound bound;
    bool is_checked_whole;
    double upload, download;
    size_t count;
    clqi_entry entries[];
} clqi_contest;

/* Starts as {0}. */
typedef struct clqi_bench {
    clqi_contest *contests;
    clqi_limits limits;
    uint64_t failures;
} clqi_bench;

/* `kernels` must outlive the results. Release them whatever this returns. */
clq_status clqi_bench_run(const clqi_selection *selection, const clqi_user_kernel *kernels, size_t kernel_count,
                          double seconds, clqi_bench *bench, clq_error *error);

/* Adds one standard case to the results. `contest` is NULL if no variant takes it, or if it does not fit the device. */
clq_status clqi_bench_case(const clqi_selection *selection, const clqi_operation *operation, const clqi_case *problem,
                           double seconds, clqi_bench *bench, const clqi_contest **contest, clq_error *error);

void clqi_bench_release(clqi_bench *bench);

#endif
