/* The last argument of the quantize and dequantize kernels. The host includes this file too. */
#ifndef CLQI_KERNELS_QUANTIZATION_ARGUMENTS_H
#define CLQI_KERNELS_QUANTIZATION_ARGUMENTS_H

#include "common/argument_layout.h"

/* The values of clq_dtype, clq_scale_format and clq_scale_rule. */
#define TYPE_F32 1
#define TYPE_F16 2
#define TYPE_BF16 3
#define SCALE_E8M0 1
#define SCALE_E4M3 2
#define SCALE_FLOAT 3
#define RULE_RCEIL 2
#define RULE_EVEN 3

BEGIN_ARGUMENTS

/* long has 64 bits in OpenCL C and on every supported host. */
typedef struct quantization_arguments {
    /* Any problem: see clqi_geometry. */
    unsigned long extent[3], group[3], groups_along[3];
    unsigned long code_columns;

    /* Where groups are rectangles of a matrix, that matrix. Contiguous groups are its rows. */
    unsigned long rows, columns, group_rows, group_columns, groups_across, group_count;
    unsigned long scale_stride; /* 1; or 0, where one given scale is spread over many rectangles */

    float global_scale;
    unsigned int rule;
    unsigned int scale_type;
    unsigned int has_given_scales;
    unsigned int has_biased_codes;
    unsigned int streams_output; /* it is too large to stay in a cache */
} quantization_arguments;
ASSERT_SIZE(quantization_arguments, 160);

/* What quantize.pieces_per_work_group keeps of each piece of a group, in scratch memory. */
typedef struct piece_sums {
    unsigned int negative, positive;
    unsigned long terms[16];
} piece_sums;
ASSERT_SIZE(piece_sums, 136);

END_ARGUMENTS

#endif
