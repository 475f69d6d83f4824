/* Choosing a group's scale. */
#ifndef CLQI_REFERENCE_SCALE_RULES_H
#define CLQI_REFERENCE_SCALE_RULES_H

#include "reference/quantization.h"

enum {
    /* 0x7F is NaN, and vLLM's kernels mishandle subnormal scales. */
    CLQI_NVFP4_LEAST_SCALE = 0x08,
    CLQI_NVFP4_GREATEST_SCALE = 0x7E,
};

/* The f32 bits of the largest magnitude on each side of zero. As integers they order NaN above infinity, whereas
 * fmaxf() would drop it. */
typedef struct clqi_range {
    uint32_t negative, positive;
} clqi_range;

clqi_range clqi_range_of(const void *values, clq_dtype dtype, const clqi_group *group);

static inline uint32_t clqi_largest_magnitude(clqi_range range)
{
    return range.negative > range.positive ? range.negative : range.positive;
}

/* The scale under a rule that needs only the range; for a search, the one that it starts from. */
clqi_scale clqi_plain_scale(const clqi_quantization *problem, clqi_range range);

/* Keeps a float scale within its dtype's usable values, and rounds it to that dtype. */
float clqi_storable_scale(float scale, clq_dtype dtype);

float clqi_nvfp4_global_scale(float largest_magnitude);

#endif
