/* Float convolution and GEMM: blocks of patches, which CLBlast multiplies straight into the output. */
#ifndef CLQI_OPS_CONVOLUTION_FLOAT_LAYER_H
#define CLQI_OPS_CONVOLUTION_FLOAT_LAYER_H

#include "dispatch/blas.h"
#include "reference/convolution.h"

typedef struct clqi_float_layer {
    clq_context *context;
    const clqi_conv *conv;
    const float *contents;
    clqi_blas *blas;     /* NULL on the reference, as is */
    clq_buffer *weights; /* the contents, on the device */
} clqi_float_layer;

/* `conv` and `contents` must outlive the layer. Release it on failure too. */
clq_status clqi_float_layer_prepare(clq_context *context, const clqi_conv *conv, const float *contents,
                                    clqi_float_layer *layer, clq_error *error);
clq_status clqi_float_layer_run(const clqi_float_layer *layer, clqi_data input, clqi_data output, clq_error *error);
void clqi_float_layer_release(clqi_float_layer *layer);

#endif
