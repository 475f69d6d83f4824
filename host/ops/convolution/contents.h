/* Checking a layer's values, and copying them into the form that the reference reads. */
#ifndef CLQI_OPS_CONVOLUTION_CONTENTS_H
#define CLQI_OPS_CONVOLUTION_CONTENTS_H

#include "clquant/layer.h"
#include "reference/convolution.h"

/* `conv` has the weights' geometry, and gets the dtypes, zero points and ReLU. The caller frees `*contents`, on failure
 * too. Call it in the default float mode. */
clq_status clqi_layer_read_contents(const clq_tensor *weights, const clq_layer_options *given, clqi_conv *conv,
                                    void **contents, clq_error *error);

#endif
