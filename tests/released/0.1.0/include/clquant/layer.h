/* A layer: the weights of a convolution or a GEMM, checked and packed once, then run on inputs of any size.
 *
 * With u8 or i8 weights, each output is sum = bias + the sum of (x - input zero point) * (w - weight zero point), exact
 * in 32 bits and wrapping on overflow. The output's dtype decides what is stored:
 *   i32     sum
 *   f32     v = f32(sum) * m, where m = f32(input_scale * weight_scale)
 *   u8, i8  rint(v) + output_zero_point, clipped, where m = f32(f32(input_scale * weight_scale) / output_scale)
 *
 * With f32 weights everything is f32, the only option is the bias, and CLBlast does the work. That result is checked
 * against an error bound, and its last bits differ between devices. */
#ifndef CLQUANT_LAYER_H
#define CLQUANT_LAYER_H

#include "clquant/context.h"

/* Each tensor may be NULL, and is copied. Zero points are u8, i8 or i32, within the range of what they belong to. */
typedef struct clq_layer_options {
    size_t size;
    clq_dtype input_dtype;                /* u8 or i8. By default i8 if the input zero point is i8, and otherwise u8 */
    clq_dtype output_dtype;               /* i32 by default */
    const clq_tensor *input_zero_point;   /* one value */
    const clq_tensor *weight_zero_points; /* one value, or one for each output channel */
    const clq_tensor *bias;               /* i32 (f32 with f32 weights), one for each output channel */
    const clq_tensor *weight_scales;      /* f32: one, or one for each output channel. Not for i32 output */
    float input_scale;                    /* not for i32 output */
    float output_scale;                   /* for u8 and i8 output */
    int32_t output_zero_point;            /* for u8 and i8 output */
    bool relu;                            /* a sum or v below zero becomes zero */
} clq_layer_options;

#define CLQ_LAYER_OPTIONS(...) (&(clq_layer_options){.size = sizeof(clq_layer_options), __VA_ARGS__})

/* It belongs to the context that made it, and serves one thread at a time. */
typedef struct clq_layer clq_layer;

/* Fills `output` with the dtype and shape that this input gives, dense and with no memory. Runs nothing. */
CLQ_API clq_status clq_layer_describe(const clq_layer *layer, const clq_tensor *input, clq_tensor *output,
                                      clq_error *error);

/* `input` may be a strided view. `output` does not overlap it and is dense; a convolution's may instead have the
 * strides of the other channel order. Returns when the result is complete and verified, and keeps neither. */
CLQ_API clq_status clq_layer_run(clq_layer *layer, const clq_tensor *input, const clq_tensor *output, clq_error *error);

/* NULL is allowed. */
CLQ_API void clq_layer_destroy(clq_layer *layer);

#endif
