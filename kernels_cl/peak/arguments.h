/* Shared by the host and the kernels. Each item multiplies `left` by `right` PEAK_ROUND times in each round, and stores
 * the sum. */
#ifndef PEAK_ARGUMENTS_H
#define PEAK_ARGUMENTS_H

#include "common/argument_layout.h"

#define PEAK_ROUND 1536
#define PEAK_CHAINS 12 /* independent sums: enough to hide the latency of any multiplier */

BEGIN_ARGUMENTS

typedef struct peak_arguments {
    unsigned int items;
    unsigned int rounds;
    unsigned int left; /* both are below 128 */
    unsigned int right;
    unsigned int one; /* which the compiler cannot know */
} peak_arguments;
ASSERT_SIZE(peak_arguments, 20);

END_ARGUMENTS

#endif
