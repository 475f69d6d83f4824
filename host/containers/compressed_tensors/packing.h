/* Rearranging a tile between the order of the operations and that of a checkpoint. */
#ifndef CLQI_COMPRESSED_TENSORS_PACKING_H
#define CLQI_COMPRESSED_TENSORS_PACKING_H

#include <stdint.h>

/* Each group's zero points are one little-endian stream of bits, which runs down the rows. */
void clqi_pack_zero_points(const int32_t *zero_points, uint64_t rows, uint64_t groups, uint32_t bits, uint32_t *packed);

#endif
