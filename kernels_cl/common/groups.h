/* Indexing for any geometry, and for groups that are rectangles of a matrix. */
#include "common/floats.h"

/* A box of the three-axis view. */
typedef struct box {
    ulong first;
    ulong extent[3];
} box;

INLINE box box_of_group(ulong number, const quantization_arguments *problem)
{
    box group = {0};
    ulong stride = 1;
#pragma unroll
    for (int axis = 2; axis >= 0; axis--) {
        const ulong start = number % problem->groups_along[axis] * problem->group[axis];
        number /= problem->groups_along[axis];
        group.first += start * stride;
        group.extent[axis] = LESSER(problem->group[axis], problem->extent[axis] - start);
        stride *= problem->extent[axis];
    }
    return group;
}

/* Runs the statement after it with `index` at each value of the box. */
#define FOR_EACH_INDEX(index, group, problem)                                                                \
    for (ulong outer = 0; outer < (group).extent[0]; outer++)                                                \
        for (ulong middle = 0; middle < (group).extent[1]; middle++)                                         \
            for (ulong index = (group).first + (outer * (problem).extent[1] + middle) * (problem).extent[2], \
                       end = index + (group).extent[2];                                                      \
                 index < end; index++)

INLINE ulong group_of_index(ulong index, const quantization_arguments *problem)
{
    const ulong run = index / problem->extent[2];
    const ulong outer = run / problem->extent[1] / problem->group[0];
    const ulong middle = run % problem->extent[1] / problem->group[1];
    return (outer * problem->groups_along[1] + middle) * problem->groups_along[2] +
           index % problem->extent[2] / problem->group[2];
}

typedef struct rectangle {
    ulong first, rows, columns;
} rectangle;

INLINE rectangle rectangle_of_group(ulong number, const quantization_arguments *problem)
{
    const ulong row = number / problem->groups_across * problem->group_rows;
    const ulong column = number % problem->groups_across * problem->group_columns;
    return (rectangle){row * problem->columns + column, LESSER(problem->group_rows, problem->rows - row),
                       LESSER(problem->group_columns, problem->columns - column)};
}
