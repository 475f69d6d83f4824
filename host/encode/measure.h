/* The error of a quantized tensor, measured on evenly spaced rows. The sample does not depend on the tiles. */
#ifndef CLQI_ENCODE_MEASURE_H
#define CLQI_ENCODE_MEASURE_H

#include "base/memory.h"
#include "encode/error_stats.h"
#include "model/tile.h"

/* One thread's state for measuring. */
typedef struct clqi_meter {
    clq_context *context;
    clq_context *reference; /* decodes single rows, so that no second kernel has to be built */
    clqi_scratch decoded;
} clqi_meter;

/* Whether the measure leaves out any of the tensor's values. */
bool clqi_error_is_sampled(const clq_context *context, const clqi_stored_tensor *tensor);

/* Adds the tile's share of the tensor's error to `stats`. */
clq_status clqi_measure_error(clqi_meter *meter, const clqi_stored_tensor *tensor, clqi_tile tile,
                              const clq_tensor *values, const clq_quantized *quantized, clqi_error_stats *stats,
                              clq_error *error);

#endif
