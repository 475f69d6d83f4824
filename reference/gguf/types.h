/* The table of GGUF's types: where each field of a block lies, and which scales the search tries. */
#ifndef CLQI_REFERENCE_GGUF_TYPES_H
#define CLQI_REFERENCE_GGUF_TYPES_H

#include "clquant/gguf_types.h"

enum {
    CLQI_GGUF_MAX_BLOCK_VALUES = 256,
    CLQI_GGUF_MAX_BLOCK_BYTES = 210,
    CLQI_GGUF_MAX_RUNS = 16,
    CLQI_GGUF_MAX_RUN_VALUES = 32,
};

/* A run is the values that share a step and an offset. Each of them is step x level - offset. */
typedef enum clqi_gguf_levels {
    CLQI_GGUF_INTEGERS = 0, /* the code plus the lowest level */
    CLQI_GGUF_IQ4 = 1,      /* 16 uneven levels from -127 to 113 */
    CLQI_GGUF_FP4 = 2,      /* twice E2M1 */
} clqi_gguf_levels;

typedef enum clqi_gguf_scaling {
    CLQI_GGUF_F16 = 0,       /* the step is d, and the offset -m */
    CLQI_GGUF_TWO_LEVEL = 1, /* the step is d x s, and the offset m x t */
    CLQI_GGUF_E8M0 = 2,      /* the step is 2^(s - 128) */
    CLQI_GGUF_E4M3 = 3,      /* the step is half of s as an E4M3 */
} clqi_gguf_scaling;

/* An array of fields of `bits` bits, from byte `offset` on. `span` consecutive fields go to as many consecutive bytes,
 * the next `span` to the next bits up of the same bytes, and so on until these are full. With no bits it is absent. */
typedef struct clqi_gguf_fields {
    uint32_t offset, bits, span;
} clqi_gguf_fields;

/* Integers from `least` to `greatest`, stored with the bits of `high` above those of `low`. They are stored less
 * `least`, except that whole bytes are in two's complement. */
typedef struct clqi_gguf_integers {
    int32_t least, greatest;
    clqi_gguf_fields low, high;
} clqi_gguf_integers;

/* The search first fits each run on its own. Trial k stretches the run over `first_reach` + k x `reach_stride`
 * levels, and each refinement starts again from the best fit. Then it tries `scale_tries` values of s, with
 * `minimum_tries` values of t for each. */
typedef struct clqi_gguf_effort {
    float first_reach, reach_stride;
    uint32_t trials, refinements, scale_tries, minimum_tries;
} clqi_gguf_effort;

typedef struct clqi_gguf_type {
    clq_gguf_type info;
    uint32_t run_values;
    clqi_gguf_levels levels;
    clqi_gguf_scaling scaling;
    bool has_minimum;
    uint32_t d_offset, m_offset;
    clqi_gguf_integers codes;
    clqi_gguf_integers scales; /* each run's s, then each run's t; those of 6 bits have a layout of their own */
    clqi_gguf_effort effort;
} clqi_gguf_type;

/* NULL past the table's end. */
const clqi_gguf_type *clqi_gguf_type_at(size_t index);

static inline uint32_t clqi_gguf_run_count(const clqi_gguf_type *type)
{
    return type->info.block_values / type->run_values;
}

/* The largest magnitude that may be quantized. Beyond it a scale could overflow. */
float clqi_gguf_largest_value(const clqi_gguf_type *type);

#endif
