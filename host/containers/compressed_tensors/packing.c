#include "containers/compressed_tensors/packing.h"

#include <string.h>

#include "base/size.h"

void clqi_pack_zero_points(const int32_t *zero_points, uint64_t rows, uint64_t groups, uint32_t bits, uint32_t *packed)
{
    memset(packed, 0, clqi_divide_up(rows * bits, 32) * groups * sizeof *packed);
    for (uint64_t row = 0; row < rows; row++) {
        uint32_t *words = packed + row * bits / 32 * groups;
        const uint32_t shift = row * bits % 32;
        for (uint64_t group = 0; group < groups; group++) {
            const uint32_t zero_point = (uint32_t)zero_points[row * groups + group];
            words[group] |= zero_point << shift;
            if (shift + bits > 32)
                words[groups + group] |= zero_point >> (32 - shift);
        }
    }
}
