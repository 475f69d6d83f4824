/* Searching for the fastest values of each variant's tunables. */
#ifndef CLQI_OPS_TRIALS_TUNE_H
#define CLQI_OPS_TRIALS_TUNE_H

#include "dispatch/tuning.h"
#include "ops/trials/selection.h"

typedef struct clqi_search {
    const clqi_operation *operation;
    const clqi_variant *variant;
    uint32_t best[CLQI_MAX_TUNABLES];
    double speedup;    /* over the initial values: a geometric mean over the cases */
    uint32_t cases;    /* 0 if time ran out before it began */
    uint32_t tried;    /* settings */
    uint32_t rejected; /* of those, the ones that did not compile, run or agree with the reference */
    bool is_decided;   /* it has a winner */
    bool is_complete;  /* and time did not run out */
    clq_error failure; /* of the initial values */
} clqi_search;

/* Release `searches` with free(), on failure too. */
clq_status clqi_tune_run(const clqi_selection *selection, double seconds, clqi_search **searches, size_t *count,
                         clq_error *error);

/* Sets the winners in the context. Storing them is left to the caller. */
clq_status clqi_tune_adopt(clq_context *context, const clqi_search *searches, size_t count, clq_error *error);

/* Takes the selected variants' values out of the context. */
void clqi_tune_forget(const clqi_selection *selection);

#endif
