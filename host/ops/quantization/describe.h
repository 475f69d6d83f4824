/* From options and a shape to the problem that kernels see, and to the parts that a caller sees. */
#ifndef CLQI_OPS_QUANTIZATION_DESCRIBE_H
#define CLQI_OPS_QUANTIZATION_DESCRIBE_H

#include "reference/layouts.h"
#include "reference/quantization.h"

typedef struct clqi_description {
    clqi_quantization problem;
    clqi_geometry groups; /* in the tensor's own axes; the problem's is simplified */
    clq_quantized parts;  /* without memory */
    /* From the rows layout to the caller's. One with no rows is not needed. */
    clqi_arrangement code_arrangement, scale_arrangement;
} clqi_description;

/* Reads only the dtype, rank and shape of `values`. */
clq_status clqi_describe(const clq_tensor *values, const clq_quantize_options *options, clqi_description *description,
                         clq_error *error);

/* Each part of `given` has memory, and the described dtype and size. */
clq_status clqi_check_parts(const clq_quantized *given, const clq_quantized *described, clq_error *error);

#endif
