/* What the descriptors of the rounding operations share. */
#ifndef CLQI_OPS_ROUNDING_DESCRIPTORS_H
#define CLQI_OPS_ROUNDING_DESCRIPTORS_H

#include <inttypes.h>

#include "base/random.h"
#include "base/size.h"
#include "kernels_cl/rounding/arguments.h"
#include "ops/quantization/problem.h"
#include "ops/rounding/operations.h"
#include "reference/floats.h"

/* The kinds of data in cases. */
enum {
    CLQI_ORDINARY,
    CLQI_TINY,  /* products are subnormal, and there are zeros of both signs */
    CLQI_WHOLE, /* small multiples of a quarter, which make ties and exact zeros */
    CLQI_HUGE,  /* sums overflow */
};

/* An array up to the end of a matrix in it. */
clqi_operand clqi_matrix_operand(const char *name, clqi_access access, clqi_lines at, int64_t lines, int64_t lanes,
                                 size_t element_bytes);
clqi_operand clqi_array_operand(const char *name, clqi_access access, int64_t count, size_t element_bytes);

/* As clqi_outputs_agree(), but any f32 NaN stands for any other. */
bool clqi_float_outputs_agree(const clqi_operation *operation, const void *parameters, void *const *actual,
                              void *const *expected, clqi_mismatch *mismatch);

/* A seeded index under `count`. */
int64_t clqi_pick_any(clqi_sampler *sampler, int64_t count);
void clqi_expect_float(clqi_sampler *sampler, uint32_t operand, int64_t index, float value);

/* Fills every operand that is read with f32 of the case's pattern, or where its elements are smaller, with any bits. */
void clqi_fill_operands(const clqi_operation *operation, const clqi_case *problem, void *const *data);
void clqi_fill_permutation(uint32_t *map, int64_t count, uint64_t seed);

/* Scales a factor's entries so that sums stay of one size, and makes its diagonal positive. */
void clqi_tame_factor(float *factor, int64_t size, int64_t stride);

/* Stores the parameters, and names the case by its pattern and then by `format`. Returns true. */
bool clqi_make_case(clqi_case *result, const void *parameters, size_t bytes, uint32_t pattern, const char *format, ...)
    CLQI_PRINTF(5);

/* One launch over `items`: each a work-group of its own, as CPUs like, or in groups that suit any device. */
clqi_launch clqi_launch_alone(const char *kernel, int64_t items);
clqi_launch clqi_launch_grouped(const char *kernel, int64_t items, const clqi_traits *device, uint32_t group);

/* For the operations on grids, whose parameters start with a clqi_grids. */
void clqi_grid_build_options(const void *parameters, clqi_text *options);
bool clqi_grids_fill_vectors(const void *parameters);
clqi_operand clqi_grid_operand(const clqi_grids *grids);

/* Levels of one kind for cases; `variety` picks among several. */
clqi_levels clqi_example_levels(uint32_t kind, uint32_t variety);
const char *clqi_level_kind_name(uint32_t kind);

#endif
