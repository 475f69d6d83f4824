#include "base/transpose.h"

#include "base/size.h"

enum {
    BAND_ROWS = 16
}; /* few enough to stay in the cache even when their addresses share one set */

void clqi_transpose(const void *source, uint64_t rows, uint64_t columns, uint64_t element_bytes, void *target)
{
    for (uint64_t band = 0; band < rows; band += BAND_ROWS) {
        const uint64_t end = clqi_min(rows, band + BAND_ROWS);
        for (uint64_t column = 0; column < columns; column++) {
            for (uint64_t row = band; row < end; row++) {
                if (element_bytes == 2)
                    ((uint16_t *)target)[column * rows + row] = ((const uint16_t *)source)[row * columns + column];
                else
                    ((uint32_t *)target)[column * rows + row] = ((const uint32_t *)source)[row * columns + column];
            }
        }
    }
}
