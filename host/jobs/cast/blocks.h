/* Comparing a tile with someone else's quantization of it, block by block. */
#ifndef CLQI_JOBS_CAST_BLOCKS_H
#define CLQI_JOBS_CAST_BLOCKS_H

#include "io/writer.h"
#include "jobs/cast/encoder.h"

enum {
    CLQI_CHECK_MULTIPLIERS = CLQI_PART_COUNT,
    CLQI_CHECK_ARRAYS,
};

/* The parts of the encoder's selected tile, and then its multipliers. What the user has no file for is NULL in `found`.
 */
typedef struct clqi_checked_tile {
    const clqi_encoder *encoder;
    clqi_description description;
    void *expected[CLQI_CHECK_ARRAYS];
    void *found[CLQI_CHECK_ARRAYS];
    uint64_t bytes[CLQI_CHECK_ARRAYS];
} clqi_checked_tile;

const char *clqi_check_array_name(int array);

/* Blocks count from the tile's first. */
bool clqi_block_is_right(const clqi_checked_tile *tile, uint64_t block);

/* Makes a block in `found` right, so that what still differs once all are mended is padding. */
void clqi_block_mend(const clqi_checked_tile *tile, uint64_t block);

/* `number` is the block's in the whole tensor. */
void clqi_block_describe(const clqi_checked_tile *tile, uint64_t block, uint64_t number, clqi_writer *writer);

#endif
