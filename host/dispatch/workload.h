/* A case with its data on the device, on which one build after another is checked and timed. */
#ifndef CLQI_DISPATCH_WORKLOAD_H
#define CLQI_DISPATCH_WORKLOAD_H

#include "dispatch/build.h"

typedef struct clqi_workload clqi_workload;

typedef struct clqi_timing {
    double median; /* seconds, by the device's clock */
    double least;
    double spread; /* the range of the middle half of the runs, over the median */
    uint32_t runs;
} clqi_timing;

clq_status clqi_workload_create(clq_context *context, const clqi_operation *operation, const clqi_case *problem,
                                clqi_workload **workload, clq_error *error);
void clqi_workload_destroy(clqi_workload *workload);

const clqi_case *clqi_workload_case(const clqi_workload *workload);

/* Whether a check recomputes the whole result, rather than many samples of it. */
bool clqi_workload_is_checked_whole(const clqi_workload *workload);

/* Runs the build into poisoned outputs, and compares the result with the reference. */
clq_status clqi_workload_check(clqi_workload *workload, const clqi_build *build, clq_error *error);

/* Times the build for about `seconds`. Unless `evictor` is NULL, it runs before each turn to empty the caches, with the
 * build that last passed its check. */
clq_status clqi_workload_time(clqi_workload *workload, const clqi_build *build, double seconds,
                              const clqi_workload *evictor, clqi_timing *timing, clq_error *error);

/* Times the operands' way to the device and back. Both are 0 on a device that shares the host's memory. */
clq_status clqi_workload_time_transfers(clqi_workload *workload, double *upload, double *download, clq_error *error);

#endif
