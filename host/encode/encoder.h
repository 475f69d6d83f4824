/* An encoder chooses the codes and scales of a tile. An encoder's own struct starts with a clqi_encoder. */
#ifndef CLQI_ENCODE_ENCODER_H
#define CLQI_ENCODE_ENCODER_H

#include "model/plan.h"
#include "model/tile.h"

typedef struct clqi_encoder clqi_encoder;

struct clqi_encoder {
    /* Threads call it side by side. `out` is described and has memory. A scale that spans several tiles is already in
     * it or in its options. */
    clq_status (*encode)(const clqi_encoder *self, clq_context *context, clqi_tile tile, const clq_tensor *values,
                         const clq_quantized *out, clq_error *error);
    bool needs_whole_rows;
};

extern const clqi_encoder clqi_round_to_nearest;

/* The global scale of a fused set whose largest magnitude is `amax`. */
float clqi_global_scale(const clqi_format *format, float amax);

/* Gives `out` the one scale and zero point of values whose least and greatest are `extremes`. */
clq_status clqi_fix_scale(clq_context *context, const float extremes[2], clq_quantized *out, clq_error *error);

#endif
