/* Where a tensor can be cut into tiles, given every format that it is read from or written in. */
#ifndef CLQI_RUNNER_CUT_H
#define CLQI_RUNNER_CUT_H

#include "model/source.h"

typedef struct clqi_cut {
    clq_tensor view;              /* the whole tensor, in the axes and the dtype of its tiles */
    uint64_t steps[CLQ_MAX_RANK]; /* a cut falls on a multiple of its axis's step; 0 allows none */
    uint64_t span;                /* if not 0, the extremes of each run of this many values are needed first */
    bool needs_amax;              /* of its fused set, first */
} clqi_cut;

/* For reading alone. With `dtype` u8, the tiles are the bytes of a verbatim tensor. */
clqi_cut clqi_cut_for_reading(const clqi_model *model, size_t tensor, clq_dtype dtype);

/* Leaves only the cuts that also suit writing `format` in tiles of about `tile_bytes`. */
void clqi_cut_for_format(clqi_cut *cut, const clqi_stored_tensor *tensor, clq_quantize_options format,
                         uint64_t tile_bytes);

/* Leaves only the cuts between whole rows, at multiples of `row_step`. A step of 0 changes nothing. */
void clqi_cut_between_rows(clqi_cut *cut, uint64_t row_step);

/* The shape of the tile that starts at the value `first`. It has about `bytes`, or the least that can be cut. */
clq_tensor clqi_cut_tile(const clqi_cut *cut, uint64_t first, uint64_t bytes);

#endif
