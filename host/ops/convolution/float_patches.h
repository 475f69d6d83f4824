/* Gathering a block of the float im2col matrix: the part of a float convolution that is not CLBlast's. */
#ifndef CLQI_OPS_CONVOLUTION_FLOAT_PATCHES_H
#define CLQI_OPS_CONVOLUTION_FLOAT_PATCHES_H

#include "dispatch/operation.h"
#include "reference/convolution.h"

typedef struct clqi_float_patches {
    clqi_conv conv;
    int64_t first_pixel, rows;
} clqi_float_patches;

/* Its operands are the input and the patches: [group][row][depth + 1], the last column being ones. */
extern const clqi_operation clqi_float_patches_operation;

uint64_t clqi_float_patches_bytes(const clqi_float_patches *block);

#endif
