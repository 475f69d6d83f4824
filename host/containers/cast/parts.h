/* The arrays that a quantized tensor is cast to, and where a tile lies in each. */
#ifndef CLQI_CAST_PARTS_H
#define CLQI_CAST_PARTS_H

#include "io/file.h"
#include "model/tile.h"
#include "ops/quantization/describe.h"

typedef enum clqi_part {
    CLQI_PART_CODES,
    CLQI_PART_SCALES,
    CLQI_PART_ZERO_POINTS,
    CLQI_PART_GLOBAL_SCALE,
    CLQI_PART_COUNT,
    /* Headerless files also have the f32 factor that takes a value to its element, for each scale, and the input. */
    CLQI_PART_MULTIPLIERS = CLQI_PART_COUNT,
    CLQI_PART_INPUT,
    CLQI_ARRAY_COUNT,
} clqi_part;

/* "codes", "scales" and so on. */
const char *clqi_part_name(clqi_part part);

/* NULL if the scheme lacks it. */
const clq_tensor *clqi_part_of(const clq_quantized *quantized, clqi_part part);

/* Also for the multipliers; 0 if the scheme lacks it. */
uint64_t clqi_part_bytes(const clq_quantized *quantized, clqi_part part);

/* A tile's share of a part: `count` strips of `bytes`, which start `stride` apart. Only nz's codes have several. */
typedef struct clqi_strips {
    uint64_t offset, bytes, count, stride;
} clqi_strips;

/* `quantized` describes the tile that starts at the value `first` of `tensor`, whose format is `format`. */
clqi_strips clqi_locate_part(const clqi_stored_tensor *tensor, const clq_quantize_options *format, uint64_t first,
                             const clq_quantized *quantized, clqi_part part);

/* `start` is where the whole tensor's part begins in the file. */
clq_status clqi_read_strips(const clqi_file *file, uint64_t start, clqi_strips strips, void *target, clq_error *error);

void clqi_compute_multipliers(const clq_quantized *quantized, float *multipliers);

/* The groups, the element format and the layouts of a described tensor. */
clqi_description clqi_description_of(const clq_quantized *quantized);

/* Opens the part's file in a folder of headerless files, which must have `bytes`. If it is missing and not required,
 * `file` stays closed. */
clq_status clqi_raw_file_open(const char *folder, clqi_part part, uint64_t bytes, bool is_required, clqi_file *file,
                              clq_error *error);

#endif
