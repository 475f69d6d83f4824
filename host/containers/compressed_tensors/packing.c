#include "containers/compressed_tensors/packing.h"

#include <string.h>

#include "base/size.h"

void clqi_pack_zero_points(const int32_t *zero_points, uint64_t rows, uint64_t groups, uint32_t *packed)
{
    memset(packed, 0, clqi_divide_up(rows, 8) * groups * sizeof *packed);
    for (uint64_t row = 0; row < rows; row++) {
        for (uint64_t group = 0; group < groups; group++)
            packed[row / 8 * groups + group] |= (uint32_t)zero_points[row * groups + group] << (row % 8 * 4);
    }
}
