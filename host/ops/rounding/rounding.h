/* What a clq_rounding holds. Its matrices have a line for each input channel, and are rounded from the last line. */
#ifndef CLQI_OPS_ROUNDING_ROUNDING_H
#define CLQI_OPS_ROUNDING_ROUNDING_H

#include "clquant/rounding.h"
#include "ops/rounding/matrix.h"

struct clq_rounding {
    clq_rounding_info info;
    size_t matrix_count;
    int64_t *first_rows; /* of each matrix in the stack, and then its end */
    bool has_positive_scales, has_targets;
    int64_t run_columns; /* runs of this many columns are consecutive lines; 1 or 0 where no runs are kept */
    float added;         /* to the Hessian's diagonal */

    uint32_t *column_of_line, *line_of_column;
    float *column_weights; /* the pivots, by column: what a squared error there costs after feedback */
    float *inverse_pivots; /* by line */
    float *corrections;    /* by line: the share of the miss to make up for */

    clqi_matrix factor;                /* with a stride of 0, it is all zeros */
    clqi_matrix input_misses, outputs; /* each may be absent */
};

#endif
