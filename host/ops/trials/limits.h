/* What a device can do at best, measured when it is first asked for. */
#ifndef CLQI_OPS_TRIALS_LIMITS_H
#define CLQI_OPS_TRIALS_LIMITS_H

#include "dispatch/workload.h"

typedef struct clqi_limit {
    double rate;         /* bytes or operations a second */
    const char *variant; /* that reached it; NULL if it is not measured */
} clqi_limit;

/* Starts as {0}. */
typedef struct clqi_limits {
    clqi_limit copy;
    clqi_limit peak;
    clqi_workload *large_copy;
} clqi_limits;

/* The least time that a problem could take. */
typedef struct clqi_bound {
    double seconds;
    bool is_memory; /* rather than arithmetic */
    /* For a problem that is bound by memory but would fit in the cache; otherwise NULL. */
    const clqi_workload *evictor;
} clqi_bound;

clq_status clqi_limits_bound(clq_context *context, clqi_limits *limits, clqi_cost cost, clqi_bound *bound,
                             clq_error *error);
void clqi_limits_release(clqi_limits *limits);

#endif
