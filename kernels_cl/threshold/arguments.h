/* The structs in the arrays of the threshold kernel, which reference/threshold.h explains.
 * The host includes this file too. */
#ifndef CLQI_KERNELS_THRESHOLD_ARGUMENTS_H
#define CLQI_KERNELS_THRESHOLD_ARGUMENTS_H

#include "common/argument_layout.h"

BEGIN_ARGUMENTS

typedef struct wide {
    unsigned long low, high;
} wide;
ASSERT_SIZE(wide, 16);

typedef struct threshold_suffix {
    unsigned long count, occupied;
    wide moment;
} threshold_suffix;
ASSERT_SIZE(threshold_suffix, 32);

typedef struct threshold_search {
    unsigned int kind, steps, first_suffix, lengths[2], first_candidate, candidate_count, first_score;
    wide signal;
} threshold_search;
ASSERT_SIZE(threshold_search, 48);

typedef struct threshold_score {
    wide error, detail;
} threshold_score;
ASSERT_SIZE(threshold_score, 32);

END_ARGUMENTS

#endif
