#include "reference/groups.h"

uint64_t clqi_value_count(const clqi_geometry *geometry)
{
    return geometry->extent[0] * geometry->extent[1] * geometry->extent[2];
}

uint64_t clqi_groups_along(const clqi_geometry *geometry, int axis)
{
    return (geometry->extent[axis] + geometry->group[axis] - 1) / geometry->group[axis];
}

uint64_t clqi_group_count(const clqi_geometry *geometry)
{
    return clqi_groups_along(geometry, 0) * clqi_groups_along(geometry, 1) * clqi_groups_along(geometry, 2);
}

clqi_group clqi_group_at(const clqi_geometry *geometry, uint64_t index)
{
    clqi_group group = {.stride = {geometry->extent[1] * geometry->extent[2], geometry->extent[2]}, .count = 1};
    for (int axis = 2; axis >= 0; axis--) {
        const uint64_t start = index % clqi_groups_along(geometry, axis) * geometry->group[axis];
        const uint64_t left = geometry->extent[axis] - start;
        index /= clqi_groups_along(geometry, axis);
        group.first += start * (axis == 2 ? 1 : group.stride[axis]);
        group.extent[axis] = left < geometry->group[axis] ? left : geometry->group[axis];
        group.count *= group.extent[axis];
    }
    return group;
}
