/* How kernels for CPUs share out a matrix of groups. A stretch is a part of a row that starts with a group, and a
 * work-item takes the same stretch of one or more rows. The host includes this file too. */
#ifndef CLQI_KERNELS_STRETCHES_H
#define CLQI_KERNELS_STRETCHES_H

#include "common/quantization_arguments.h"

typedef struct stretch_plan {
    unsigned long rows, columns; /* contiguous groups are joined into one row */
    unsigned long stretch_columns, stretches_across, rows_per_item, items;
} stretch_plan;

/* Every stretch but a row's last has a multiple of `groups_together` groups. */
static inline void plan_stretches(const quantization_arguments *problem, unsigned long values_per_item,
                                  unsigned long groups_together, stretch_plan *plan)
{
    const int joins =
        problem->group_rows == 1 && problem->group_columns == problem->columns && problem->columns % 8 == 0;
    const unsigned long unit = groups_together * problem->group_columns;
    plan->rows = joins ? 1 : problem->rows;
    plan->columns = joins ? problem->rows * problem->columns : problem->columns;
    plan->stretch_columns = values_per_item > unit ? values_per_item / unit * unit : unit;
    plan->stretches_across = (plan->columns + plan->stretch_columns - 1) / plan->stretch_columns;
    plan->rows_per_item = values_per_item > plan->columns ? values_per_item / plan->columns : 1;
    plan->items = (plan->rows + plan->rows_per_item - 1) / plan->rows_per_item * plan->stretches_across;
}

#ifdef __OPENCL_C_VERSION__

typedef struct stretches {
    ulong first_row, end_row, row_columns;
    ulong first_column, columns;
} stretches;

INLINE stretches own_stretches(const quantization_arguments *problem, ulong values_per_item, ulong groups_together)
{
    stretch_plan plan;
    plan_stretches(problem, values_per_item, groups_together, &plan);
    const ulong row = get_global_id(0) / plan.stretches_across * plan.rows_per_item;
    const ulong column = get_global_id(0) % plan.stretches_across * plan.stretch_columns;
    return (stretches){row, LESSER(row + plan.rows_per_item, plan.rows), plan.columns, column,
                       LESSER(plan.columns - column, plan.stretch_columns)};
}

#endif

#endif
