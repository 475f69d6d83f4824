/* Inputs that are hard for a quantizer. A value depends only on its index, so any tile can be made alone. */
#ifndef CLQI_CAST_GENERATE_H
#define CLQI_CAST_GENERATE_H

#include "base/error.h"
#include "reference/groups.h"
#include "reference/schemes.h"

typedef struct clqi_generator {
    size_t pattern;
    uint64_t seed;
    clq_dtype dtype;
    clq_scale_format scale_format;
    const clqi_element *element;
    clqi_geometry geometry;
} clqi_generator;

clq_status clqi_generator_open(const char *pattern, uint64_t seed, clq_dtype dtype, const clq_quantized *whole,
                               clqi_generator *generator, clq_error *error);

void clqi_generate(const clqi_generator *generator, uint64_t first, uint64_t count, void *target);

#endif
