/* Comparing a tile with someone else's quantization of it, block by block. */
#ifndef CLQI_JOBS_CAST_BLOCKS_H
#define CLQI_JOBS_CAST_BLOCKS_H

#include "containers/cast/parts.h"
#include "io/writer.h"

/* A tile's parts, and then its multipliers. What the user has no file for is NULL in `found`. */
typedef struct clqi_checked_tile {
    const clqi_stored_tensor *tensor;
    uint64_t first_value;
    const clq_tensor *values;
    const clq_quantized *quantized;
    clqi_description description;
    void *expected[CLQI_PART_INPUT];
    void *found[CLQI_PART_INPUT];
    uint64_t bytes[CLQI_PART_INPUT];
} clqi_checked_tile;

/* Blocks count from the tile's first. */
bool clqi_block_is_right(const clqi_checked_tile *tile, uint64_t block);

/* Makes a block in `found` right, so that what still differs once all are mended is padding. */
void clqi_block_mend(const clqi_checked_tile *tile, uint64_t block);

/* `number` is the block's in the whole tensor. */
void clqi_block_describe(const clqi_checked_tile *tile, uint64_t block, uint64_t number, clqi_writer *writer);

#endif
