/* What the host tells the convolution and GEMM kernels. Both C and OpenCL C read this file. */
#ifndef CLQI_KERNELS_CONV_ARGUMENTS_H
#define CLQI_KERNELS_CONV_ARGUMENTS_H

#include "common/argument_layout.h"

enum {
    CONV_OUTPUT_I32,
    CONV_OUTPUT_F32,
    CONV_OUTPUT_BYTES,
};

enum {
    CONV_HEADER_BYTES = 64,  /* before packed weights; its first int says whether any has a zero point */
    CONV_TERM_MULTIPLE = 64, /* what a depthwise layer's channels are padded to */
    CONV_CPU_MAX_DEPTH = 65536,
    CONV_CPU_MAX_TAPS = 1024, /* of a depthwise kernel */
    CONV_GPU_TILE_ROWS = 128,
    CONV_GPU_TILE_DEPTH = 64,
    CONV_GPU_GROUP = 256,
    CONV_GPU_ROW_LANES = 32, /* that share one output, when there are few rows */
};

/* A block of float patches, in gemm/float_tile.cl: whole tiles of six rows, in about 256 KiB. */
#define CONV_FLOAT_ROW_STEP(depth) (((depth) + 31) / 16 * 16 | 16)
#define CONV_FLOAT_BLOCK_ROWS(depth) ((depth) <= 512 ? 96 : 6 + 8192 / (depth)*6)

BEGIN_ARGUMENTS

typedef struct conv_axis {
    long step; /* between neighbours in the input */
    int input, output, taps;
    int stride, dilation, pad;
} conv_axis;
ASSERT_SIZE(conv_axis, 32);

/* As a GEMM, each group has `pixels` rows, `group_outputs` columns and `depth` products in each sum. */
typedef struct conv_arguments {
    long input_bytes;
    long image_step, channel_step;
    conv_axis y, x;
    int pixels, plane; /* of the output: in the batch, and in an image */
    int groups, group_inputs, group_outputs, depth;
    int has_aligned_runs; /* channels are adjacent, and each 16 of them start at a multiple of 16 */
    int input_flip;       /* 0x80 for i8: x ^ input_flip is unsigned, and in the same order */
    int input_zero_point; /* flipped likewise */
    int output_kind, planar_output, relu;
    int output_zero_point;
    int output_least, output_greatest; /* of v, for bytes: with the ReLU, and without the zero point */
    int unused;
} conv_arguments;
ASSERT_SIZE(conv_arguments, 152);

typedef struct patch_arguments {
    conv_arguments conv;
    long first_pixel, rows;
} patch_arguments;
ASSERT_SIZE(patch_arguments, 168);

END_ARGUMENTS

#endif
