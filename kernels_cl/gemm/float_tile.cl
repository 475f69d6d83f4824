/* Integer GEMM and convolution for any CPU driver, in plain OpenCL C. Every processor multiplies floats at full speed,
 * and a sum of up to EXACT_DEPTH products of bytes is a whole number under 2^24, so it is exact however it is fused.
 * A work-item gathers a block of patches as floats in its scratch memory, and multiplies them by each panel in turn.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    TILE_VECTORS, of 16 columns each. */
#define FINISH_LANES 16
#include "conv/finish.h"

#define EXACT_DEPTH 512
#define TILE_ROWS 6
#define PANEL_COLUMNS (16 * TILE_VECTORS)

/* Clang's own conversions, since a driver's may work on part of a vector at a time. */
#ifdef __clang__
#define CONVERTED(x, type) __builtin_convertvector((x), type)
#else
#define CONVERTED(x, type) convert_##type(x)
#endif

typedef struct __attribute__((packed)) loose_bytes {
    uchar16 values;
} loose_bytes;

typedef struct __attribute__((packed)) loose_floats {
    float16 values;
} loose_floats;

/* Writes up to 15 values more than `count`. */
INLINE void gather_values(const conv_arguments *a, __global const uchar *input, long offset, int count,
                          __global float *target)
{
    const uchar flip = a->input_flip;
    const long step = a->channel_step;
    if (step == 1 && offset + count + 16 <= a->input_bytes) {
        for (int i = 0; i < count; i += 16) {
            const uchar16 values = ((__global const loose_bytes *)(input + offset + i))->values ^ flip;
            ((__global loose_floats *)(target + i))->values = CONVERTED(values, float16);
        }
        return;
    }
    for (int i = 0; i < count; i++)
        target[i] = input[offset + i * step] ^ flip;
}

INLINE void gather_patch(const conv_arguments *a, __global const uchar *input, window w, __global float *patch)
{
    const int channels = a->group_inputs;
    const bool has_runs = a->channel_step == 1 && a->x.dilation * a->x.step == channels;
    for (int ky = 0; ky < a->y.taps; ky++) {
        const bool is_run = has_runs && has_tap(a, w, ky, 0) && has_tap(a, w, ky, a->x.taps - 1);
        const int together = is_run ? a->x.taps : 1;
        for (int kx = 0; kx < a->x.taps; kx += together, patch += together * channels) {
            if (has_tap(a, w, ky, kx))
                gather_values(a, input, tap_offset(a, w, ky, kx), together * channels, patch);
            else
                for (int i = 0; i < channels; i += 16)
                    ((__global loose_floats *)(patch + i))->values = (float)a->input_zero_point;
        }
    }
}

INLINE int sum_of_patch(__global const float *patch, int depth)
{
    int sum = 0;
    for (int k = 0; k < depth; k++)
        sum += (int)patch[k];
    return sum;
}

/* Adds `depth` products to the sums of the first `rows`, which is a constant. */
INLINE void multiply_tile(__global const float *patches, long row_step, __global const char16 *weights, int depth,
                          int16 *sums, const int rows)
{
#pragma OPENCL FP_CONTRACT ON
    float16 partial[TILE_ROWS][TILE_VECTORS];
#pragma unroll
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
        partial[i / TILE_VECTORS][i % TILE_VECTORS] = 0.0f;
#pragma unroll 1
    for (int k = 0; k < depth; k++, patches++, weights += TILE_VECTORS) {
        float16 columns[TILE_VECTORS];
#pragma unroll
        for (int v = 0; v < TILE_VECTORS; v++)
            columns[v] = CONVERTED(weights[v], float16);
#pragma unroll
        for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) {
            const int r = i / TILE_VECTORS, v = i % TILE_VECTORS;
            if (r < rows)
                partial[r][v] = patches[r * row_step] * columns[v] + partial[r][v];
        }
    }
#pragma unroll
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
        if (i / TILE_VECTORS < rows)
            sums[i] = add_wrapping(sums[i], CONVERTED(partial[i / TILE_VECTORS][i % TILE_VECTORS], int16));
}

/* Up to TILE_ROWS pixels of one panel, whose first column is `term` of the packed layer and `column` of its group. */
INLINE void make_tile(const conv_arguments *a, const packed_layer *layer, __global const float *patches,
                      const int *row_sums, int pixel, int rows, int group, int column, long term,
                      __global uchar *output)
{
    const long row_step = CONV_FLOAT_ROW_STEP(a->depth);
    __global const char16 *weights = (__global const char16 *)(layer->weights + term * a->depth);
    int16 sums[TILE_ROWS * TILE_VECTORS];
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
        sums[i] = ((__global const int16 *)(layer->offsets + term))[i % TILE_VECTORS];
    for (int k = 0; k < a->depth; k += EXACT_DEPTH, weights += EXACT_DEPTH * TILE_VECTORS) {
        const int depth = min(a->depth - k, EXACT_DEPTH);
        if (rows == TILE_ROWS)
            multiply_tile(patches + k, row_step, weights, depth, sums, TILE_ROWS);
        else
            for (int r = 0; r < rows; r++)
                multiply_tile(patches + r * row_step + k, row_step, weights, depth, sums + r * TILE_VECTORS, 1);
    }
    const long step = output_channel_step(a);
    for (int r = 0; r < rows; r++) {
        const long index = output_index(a, pixel + r, group * a->group_outputs + column);
        for (int v = 0; v < TILE_VECTORS && column + 16 * v < a->group_outputs; v++) {
            const int16 zero_points = ((__global const int16 *)(layer->zero_points + term))[v];
            const int16 corrected = remove_zero_points(sums[r * TILE_VECTORS + v], zero_points, row_sums[r]);
            store_outputs(a, output, index + 16 * v * step, step, a->group_outputs - column - 16 * v,
                          finish(a, corrected, ((__global const float16 *)(layer->multipliers + term))[v]));
        }
    }
}

SINGLE_ITEM_KERNEL void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                                 __global float *scratch, const conv_arguments arguments)
{
    const conv_arguments *a = &arguments;
    const int block_rows = CONV_FLOAT_BLOCK_ROWS(a->depth);
    const long row_step = CONV_FLOAT_ROW_STEP(a->depth);
    __global float *block = scratch + get_global_id(0) * block_rows * row_step;
    int row_sums[CONV_FLOAT_BLOCK_ROWS(1)];

    /* A unit is a block and a panel. A work-item takes consecutive ones, so it gathers each block only once. */
    const int panels = round_up(a->group_outputs, PANEL_COLUMNS) / PANEL_COLUMNS;
    const int blocks = round_up(a->pixels, block_rows) / block_rows;
    const packed_layer layer = open_layer(packed, (long)a->groups * panels * PANEL_COLUMNS);
    const long units = (long)a->groups * blocks * panels;
    const long first = units * get_global_id(0) / get_global_size(0);
    const long end = units * (get_global_id(0) + 1) / get_global_size(0);
    for (long unit = first; unit < end; unit++) {
        const int panel = unit % panels, pixel = unit / panels % blocks * block_rows, group = unit / panels / blocks;
        const int rows = min(block_rows, a->pixels - pixel);
        place at = place_of(a, pixel);
        for (int row = 0; (unit == first || panel == 0) && row < rows; row++, advance(a, &at, 1)) {
            gather_patch(a, input, window_at(a, at, group * a->group_inputs), block + row * row_step);
            row_sums[row] = layer.has_zero_points ? sum_of_patch(block + row * row_step, a->depth) : 0;
        }
        for (int row = 0; row < rows; row += TILE_ROWS)
            make_tile(a, &layer, block + row * row_step, row_sums + row, pixel + row, min(rows - row, TILE_ROWS), group,
                      panel * PANEL_COLUMNS, ((long)group * panels + panel) * PANEL_COLUMNS, output);
    }
}
