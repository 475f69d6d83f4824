/* Scoring the candidates of many threshold searches in one launch. */
#ifndef CLQI_OPS_CALIBRATION_THRESHOLD_H
#define CLQI_OPS_CALIBRATION_THRESHOLD_H

#include "dispatch/operation.h"
#include "reference/threshold.h"

/* Its parameters are a clqi_threshold_problem. Its operands are arrays of clqi_search, clqi_suffix and clqi_score. */
extern const clqi_operation clqi_threshold_operation;

enum {
    CLQI_THRESHOLD_SEARCHES,
    CLQI_THRESHOLD_SUFFIXES,
    CLQI_THRESHOLD_SCORES,
    CLQI_MOST_SEARCHES = 65535, /* a launch's second dimension on NVIDIA */
};

/* Starts as {0}. */
typedef struct clqi_threshold_problem {
    uint32_t search_count, suffix_count, score_count;
    uint32_t most_candidates; /* of one search */
    uint64_t steps;           /* of all candidates */
} clqi_threshold_problem;

/* Gives `search` the next place in the problem. Its suffixes are already there, at the problem's suffix_count. */
void clqi_threshold_problem_add(clqi_threshold_problem *problem, clqi_search *search);

clq_status clqi_threshold_score(clq_context *context, const clqi_threshold_problem *problem,
                                const clqi_search *searches, const clqi_suffix *suffixes, clqi_score *scores,
                                clq_error *error);

/* The descriptor's generators, in threshold_cases.c. */
bool clqi_threshold_program_case(uint32_t index, clqi_case *result);
bool clqi_threshold_hard_case(const void *like, uint32_t index, clqi_case *result);
bool clqi_threshold_bench_case(uint32_t index, clqi_case *result);
clq_status clqi_threshold_requested_case(const clqi_request *request, clqi_case *result, clq_error *error);
void clqi_threshold_fill(const clqi_case *problem, void *const *data);

#endif
