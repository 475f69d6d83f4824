/* The rules `search` and `signed`. Errors are summed as integers, so the order of summation cannot change the choice.
 */
#ifndef CLQI_REFERENCE_SCALE_SEARCH_H
#define CLQI_REFERENCE_SCALE_SEARCH_H

#include "reference/scale_rules.h"

enum {
    CLQI_NVFP4_CODES_BELOW = 2,
    CLQI_NVFP4_CODES_ABOVE = 6,
    /* With the element's denominator D, candidate k is the plain scale times (D - k) / D. */
    CLQI_SHRINK_CANDIDATES = 16,
    /* Under `signed`, it is the plain scale times (D + ABOVE - k) / D. */
    CLQI_SIGNED_CANDIDATES_ABOVE = 4,
};

/* `range` is the group's, and finite. */
clqi_scale clqi_search_scale(const clqi_quantization *problem, const void *values, const clqi_group *group,
                             clqi_range range);

#endif
