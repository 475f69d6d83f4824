/* Scoring the candidates of a threshold search, from suffix sums of a histogram. See docs/calibration.md.
 * Kernels read and write these same structs. */
#ifndef CLQI_REFERENCE_THRESHOLD_H
#define CLQI_REFERENCE_THRESHOLD_H

#include <stdbool.h>
#include <stdint.h>

__extension__ typedef unsigned __int128 clqi_u128;

enum {
    CLQI_LOG_FRACTION_BITS = 26,
    /* How far a kernel's cross-entropy may be from the reference's, for each value, in those fixed-point units. */
    CLQI_LOG_TOLERANCE = 3,
};

typedef enum clqi_search_kind {
    CLQI_SEARCH_SYMMETRIC_ERROR,
    CLQI_SEARCH_ASYMMETRIC_ERROR,
    CLQI_SEARCH_DIVERGENCE,
} clqi_search_kind;

/* Sums over the bins from one on. A histogram of n bins has n + 1, the last all zero. */
typedef struct clqi_suffix {
    uint64_t count;
    uint64_t occupied; /* bins that are not empty */
    clqi_u128 moment;  /* the sum of count x (2 x bin + 1), times the steps */
} clqi_suffix;

/* One tensor's search. Its candidates are thresholds, in bins. */
typedef struct clqi_search {
    uint32_t kind;
    uint32_t steps; /* from the lowest code to the highest if asymmetric, else from zero to the highest */
    uint32_t first_suffix;
    uint32_t lengths[2]; /* an asymmetric search has the negative side's suffixes, then the positive's */
    uint32_t first_candidate, candidate_count;
    uint32_t first_score;
    clqi_u128 signal; /* the squared error if every value became zero */
} clqi_search;

typedef struct clqi_score {
    clqi_u128 error;
    /* Asymmetric: the best zero point. Divergence: the cross-entropy times the number of values, in fixed point, or 0
     * if the last level is empty. Otherwise 0. */
    clqi_u128 detail;
} clqi_score;

/* Appends the suffixes of one histogram, `counts` plus `more_counts` (which may be NULL), as the search's `side`. */
void clqi_search_add_side(clqi_search *search, uint32_t side, const uint64_t *counts, const uint64_t *more_counts,
                          uint32_t length, clqi_suffix *suffixes);

uint32_t clqi_search_suffix_count(const clqi_search *search);

/* Here and above, `suffixes` are the search's own: they start at its first_suffix. */
clqi_score clqi_score_candidate(const clqi_search *search, const clqi_suffix *suffixes, uint32_t candidate);

/* A divergence search skips a candidate for which this holds. */
bool clqi_last_level_is_empty(const clqi_search *search, const clqi_suffix *suffixes, uint32_t candidate);

/* In nats. */
double clqi_cross_entropy(const clqi_search *search, const clqi_suffix *suffixes, uint32_t candidate);

#endif
