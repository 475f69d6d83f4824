/* The benchmarks of clq_report(). */
#ifndef CLQI_JOBS_KERNELS_BENCH_ISOLATED_H
#define CLQI_JOBS_KERNELS_BENCH_ISOLATED_H

#include "clquant/bench.h"

/* Times the variants that suit the device until `deadline`, in a child that is replaced after any failure. It takes
 * every operation's first standard case, then every second one, and so on. `timeout` is as for a self-test. */
clq_status clqi_bench_until(const clq_context_options *context, double timeout, double deadline,
                            clq_kernel_report **report, clq_error *error);

#endif
