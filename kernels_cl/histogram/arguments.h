/* The last argument of the histogram kernels. The host includes this file too. */
#ifndef CLQI_KERNELS_HISTOGRAM_ARGUMENTS_H
#define CLQI_KERNELS_HISTOGRAM_ARGUMENTS_H

#include "common/argument_layout.h"

BEGIN_ARGUMENTS

typedef struct histogram_problem {
    unsigned long first;
    unsigned int count;
    unsigned int bins; /* for each sign; they end at 2^span */
    int least_span;    /* the result's span is this, or what the values need */
    int limit;         /* the largest magnitude to keep */
} histogram_problem;
ASSERT_SIZE(histogram_problem, 24);

END_ARGUMENTS

#endif
