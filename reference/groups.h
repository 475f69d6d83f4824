/* Which values share a scale. */
#ifndef CLQI_REFERENCE_GROUPS_H
#define CLQI_REFERENCE_GROUPS_H

#include <stdint.h>

/* A tensor seen as three axes and cut into boxes, the last ones short. Scales are row-major over the boxes. Runs of
 * columns, square blocks, blocks down the rows, one scale for a channel and one for the tensor are all such boxes. */
typedef struct clqi_geometry {
    uint64_t extent[3];
    uint64_t group[3]; /* each at least 1 */
    uint64_t columns;  /* a row of codes starts on a byte */
} clqi_geometry;

typedef struct clqi_group {
    uint64_t first; /* the index of its first value */
    uint64_t extent[3];
    uint64_t stride[2];
    uint64_t count;
} clqi_group;

uint64_t clqi_value_count(const clqi_geometry *geometry);
uint64_t clqi_groups_along(const clqi_geometry *geometry, int axis);
uint64_t clqi_group_count(const clqi_geometry *geometry);
clqi_group clqi_group_at(const clqi_geometry *geometry, uint64_t index);

/* The index in the tensor of a group's value number `member`. */
static inline uint64_t clqi_member_index(const clqi_group *group, uint64_t member)
{
    if (group->count == group->extent[2])
        return group->first + member;
    const uint64_t run = member / group->extent[2];
    return group->first + run / group->extent[1] * group->stride[0] + run % group->extent[1] * group->stride[1] +
           member % group->extent[2];
}

#endif
