/* A tile is a unit of work: a run of one tensor's values in row-major order, which can be quantized alone. */
#ifndef CLQI_MODEL_TILE_H
#define CLQI_MODEL_TILE_H

#include "clquant/quantize.h"
#include "io/tensor_table.h"

/* The values that go with a tile are whole rows of a matrix, or part of one row. The exceptions are a format whose
 * groups run along another axis, which keeps the tensor's axes, and a tensor that is only copied, which is u8 bytes. */
typedef struct clqi_tile {
    size_t tensor;
    uint64_t first;
    uint64_t count;
} clqi_tile;

/* The whole tensor in the axes that its tiles have, as f32 with no memory. `format`, which may be NULL, is resolved for
 * the tensor's own axes, and is changed to suit the view's. */
clq_tensor clqi_tile_view(const clqi_stored_tensor *tensor, clq_quantize_options *format);

/* How many values share a scale that covers a whole row or the whole tensor; 0 for any other format. */
uint64_t clqi_scale_span(const clq_tensor *view, const clq_quantize_options *format);

#endif
