/* The last argument of the kernels for GGUF's types. The host includes this file too. Layouts are arguments and not
 * build options, so that a mix of types needs few programs. reference/gguf/types.h explains the fields. */
#ifndef CLQI_KERNELS_GGUF_ARGUMENTS_H
#define CLQI_KERNELS_GGUF_ARGUMENTS_H

#include "common/argument_layout.h"

/* The values of clqi_gguf_levels and clqi_gguf_scaling. */
#define LEVELS_INTEGERS 0
#define LEVELS_IQ4 1
#define LEVELS_FP4 2
#define SCALING_F16 0
#define SCALING_TWO_LEVEL 1
#define SCALING_E8M0 2
#define SCALING_E4M3 3

BEGIN_ARGUMENTS

typedef struct gguf_fields {
    unsigned int offset, bits, span_log2, per_byte_log2;
} gguf_fields;
ASSERT_SIZE(gguf_fields, 16);

/* What is stored is (value - bias) ^ flip. */
typedef struct gguf_integers {
    int least, greatest, bias, flip;
    gguf_fields low, high;
} gguf_integers;
ASSERT_SIZE(gguf_integers, 48);

typedef struct gguf_arguments {
    unsigned long block_count, blocks_per_row;

    unsigned int block_values, block_bytes, run_values, run_count, scaling, d_offset, m_offset;
    gguf_integers codes, scales;

    unsigned int largest_value_bits, has_importances;
    float first_reach, reach_stride;
    unsigned int trials, refinements, scale_tries, minimum_tries;
    unsigned int unused;
} gguf_arguments;
ASSERT_SIZE(gguf_arguments, 176);

END_ARGUMENTS

#endif
