/* A tile of rows on its way through a rounding, for any format: open it, make grids for its corrected weights, round
 * it, and take its codes. */
#ifndef CLQI_OPS_ROUNDING_TILE_H
#define CLQI_OPS_ROUNDING_TILE_H

#include "ops/rounding/rounding.h"

typedef struct clqi_rounded_tile {
    clq_context *context;
    const clq_rounding *rounding;
    int64_t rows, columns;
    int64_t lanes; /* the rows, padded with zeros to whole vectors: what a clqi_grids must have */
    clqi_matrix factor;
    clqi_matrix weights; /* corrected, and transposed in the rounding's order */
    clqi_matrix sums, errors;
    clq_buffer *codes;
} clqi_rounded_tile;

/* Checks the arguments of clq_quantize_rounded(), and corrects the weights, which are not empty. Call
 * clqi_rounded_tile_close() even if this fails. */
clq_status clqi_rounded_tile_open(clq_context *context, const clq_rounding *rounding, size_t matrix, uint64_t first_row,
                                  const clq_tensor *weights, clqi_rounded_tile *tile, clq_error *error);
void clqi_rounded_tile_close(clqi_rounded_tile *tile);

/* Writes the corrected weights to `values`, which is f32 [rows, columns] on the host or the device. */
clq_status clqi_rounded_tile_read(const clqi_rounded_tile *tile, clqi_data values, clq_error *error);

/* The candidate grids of a tile, in host memory. */
typedef struct clqi_tile_grids {
    clqi_grids shape;
    const float *array;
    int64_t run_columns;
    int64_t group_rows; /* this many rows must choose the same candidate */
    uint8_t *choices;   /* [runs, lanes], written; may be NULL with one candidate */
} clqi_tile_grids;

/* Chooses among the candidates, and rounds with feedback. */
clq_status clqi_rounded_tile_round(clqi_rounded_tile *tile, const clqi_tile_grids *grids, clq_error *error);

/* Writes the codes in the rows layout, one or two to a byte. */
clq_status clqi_rounded_tile_pack(const clqi_rounded_tile *tile, uint32_t code_bits, uint32_t flipped_bits,
                                  clqi_data packed, clq_error *error);

#endif
