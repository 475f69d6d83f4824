/* The multiple-choice knapsack: one offer from each set, for the least damage within a number of bytes. */
#ifndef CLQI_PLAN_KNAPSACK_H
#define CLQI_PLAN_KNAPSACK_H

#include "base/error.h"

typedef struct clqi_offer {
    uint64_t bytes;
    double damage; /* finite, and not negative */
} clqi_offer;

typedef struct clqi_knapsack {
    clqi_offer *offers;
    size_t *starts; /* set i has the offers from starts[i] to before starts[i + 1], and at least one */
    size_t set_count;
} clqi_knapsack;

/* Each of these fills `picks` with the index of an offer for each set. A capacity below the least gives the least. */

/* The best choice among those in which a byte has one price in every set. It is quick, but may leave bytes unused. */
clqi_offer clqi_knapsack_relax(const clqi_knapsack *knapsack, uint64_t capacity, size_t *picks);

/* The best choice. It is exact unless thousands of partial choices stay in the running, and then it is very close. */
clq_status clqi_knapsack_solve(const clqi_knapsack *knapsack, uint64_t capacity, size_t *picks, clq_error *error);

clqi_offer clqi_knapsack_total(const clqi_knapsack *knapsack, const size_t *picks);

#endif
