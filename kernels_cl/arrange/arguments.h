/* The last argument of the arrange kernel. The host includes this file too. */
#ifndef CLQI_KERNELS_ARRANGE_ARGUMENTS_H
#define CLQI_KERNELS_ARRANGE_ARGUMENTS_H

#include "common/argument_layout.h"

BEGIN_ARGUMENTS

typedef struct arrangement {
    unsigned long rows, columns, padded_rows, padded_columns, is_undone;
} arrangement;
ASSERT_SIZE(arrangement, 40);

END_ARGUMENTS

#endif
