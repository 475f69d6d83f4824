/* Cutting a tensor into tiles that quantize alone, and moving their parts to and from files. */
#ifndef CLQI_JOBS_CAST_TILES_H
#define CLQI_JOBS_CAST_TILES_H

#include "clquant/quantize.h"
#include "io/file.h"
#include "ops/quantization/describe.h"

typedef enum clqi_part {
    CLQI_PART_CODES,
    CLQI_PART_SCALES,
    CLQI_PART_ZERO_POINTS,
    CLQI_PART_GLOBAL_SCALE,
    CLQI_PART_COUNT,
} clqi_part;

/* "codes", "scales" and so on. */
const char *clqi_part_name(clqi_part part);

/* NULL if the scheme lacks it. */
const clq_tensor *clqi_part_of(const clq_quantized *quantized, clqi_part part);

/* Where an array lies. The file is NULL if nowhere. */
typedef struct clqi_place {
    const clqi_file *file;
    uint64_t offset;
} clqi_place;

/* A tile is a run of the values in row-major order, so its parts are runs too, except for nz's codes. Where groups span
 * the tensor's first axis, the only tile is the whole. */
typedef struct clqi_tiles {
    clq_quantized whole;
    uint64_t count;

    /* The selected tile, with memory. */
    clq_tensor values;
    clq_quantized tile;
    uint64_t first_value;
    uint64_t offsets[CLQI_PART_COUNT];

    /* Each index of the axes before the cut has `per_slab` tiles, the last of which may be short. */
    uint64_t per_slab;
    clq_quantized full, last;
    void *memory[CLQI_PART_COUNT];
} clqi_tiles;

/* `dtype` is that of tiles->values. One scale for the tensor can be cut only if `has_scales` says that it will be known
 * beforehand. Close it whatever comes. */
clq_status clqi_tiles_open(clqi_tiles *tiles, const clq_quantized *whole, clq_dtype dtype, bool has_scales,
                           uint64_t tile_bytes, clq_error *error);
void clqi_tiles_close(clqi_tiles *tiles);

void clqi_tiles_select(clqi_tiles *tiles, uint64_t index);

/* These move one part of the selected tile, given the place of the whole tensor's. */
clq_status clqi_tiles_read(const clqi_tiles *tiles, clqi_part part, clqi_place place, void *target, clq_error *error);
clq_status clqi_tiles_write(const clqi_tiles *tiles, clqi_part part, clqi_place place, clq_error *error);

/* The groups, the element format and the layouts of a described tensor. */
clqi_description clqi_description_of(const clq_quantized *quantized);

#endif
