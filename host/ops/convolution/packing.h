/* Packing an integer layer for the kernels.
 *
 * A packed layer is a header, three terms for each column (offsets, then zero points, then multipliers), and weights.
 * Weights become signed, products run over (ky, kx, channel), and what pads either axis is zero. With x as the kernel
 * reads it, an output is: the sum of x * w, plus the offset, less the zero point times the sum of x. */
#ifndef CLQI_OPS_CONVOLUTION_PACKING_H
#define CLQI_OPS_CONVOLUTION_PACKING_H

#include "reference/convolution.h"

/* Each group's columns come in panels, and a panel is [word][column][value in word]. */
typedef struct clqi_panel_shape {
    uint32_t columns;
    uint32_t word_values;
    uint32_t column_multiple; /* what a group's columns are padded to */
    bool pads_segments;       /* each ky starts a new word, and so does each kx that is dilated */
    bool signed_input;        /* the kernel reads x as signed, not as unsigned */
} clqi_panel_shape;

uint64_t clqi_panels_depth(const clqi_conv *conv, clqi_panel_shape shape);
uint64_t clqi_panels_bytes(const clqi_conv *conv, clqi_panel_shape shape);
void clqi_panels_pack(const clqi_conv *conv, clqi_panel_shape shape, const void *layer, void *packed);

/* Depthwise weights are 16-bit, less their zero points: [tap][channel]. With `vector_bytes` above 0, the blocks of
 * conv/depthwise_x86.cl follow. */
uint64_t clqi_depthwise_bytes(const clqi_conv *conv, uint32_t vector_bytes);
void clqi_depthwise_pack(const clqi_conv *conv, uint32_t vector_bytes, const void *layer, void *packed);

#endif
