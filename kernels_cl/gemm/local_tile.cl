/* Integer GEMM and convolution for GPUs, on 4 x int8 dot products. The group is 16 x 16; a work-item has every 16th
 * row, and four neighbouring columns of each 64.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    TILE_COLUMNS; DOT_NVIDIA or DOT_AMD. */
#include "gemm/gpu_tiles.h"

#define ITEM_ROWS (TILE_ROWS / 16)

/* Two chunks of padding put the four fetchers of a row in different banks. */
#define INPUT_PITCH (TILE_ROWS + 2)
#define WEIGHT_PITCH (TILE_COLUMNS + 2)

INLINE void multiply_step(int4 sums[ITEM_ROWS][WEIGHT_FETCHES], __local const uint4 *inputs,
                          __local const uint4 *weights)
{
#pragma unroll 1
    for (int chunk = 0; chunk < STEP_CHUNKS; chunk++, inputs += INPUT_PITCH, weights += WEIGHT_PITCH) {
#pragma unroll
        for (int part = 0; part < WEIGHT_FETCHES; part++) {
            __local const uint4 *first = weights + 64 * part;
            const uint4 columns[4] = {first[0], first[16], first[32], first[48]};
#pragma unroll
            for (int r = 0; r < ITEM_ROWS; r++) {
                const uint4 values = inputs[16 * r];
                const int4 before = sums[r][part];
                sums[r][part] =
                    (int4)(dot_chunks(values, columns[0], before.x), dot_chunks(values, columns[1], before.y),
                           dot_chunks(values, columns[2], before.z), dot_chunks(values, columns[3], before.w));
            }
        }
    }
}

TILED_KERNEL void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                           const conv_arguments arguments)
{
    __local uint4 inputs[STEP_CHUNKS * INPUT_PITCH], weights[STEP_CHUNKS * WEIGHT_PITCH];
    __local uint row_sums[TILE_ROWS * STEP_CHUNKS];
    const conv_arguments *a = &arguments;
    const tile t = open_tile(a, packed, get_group_id(0) * TILE_ROWS, TILE_COLUMNS);
    const int y = get_local_id(0) / 16, x = get_local_id(0) % 16;
    int4 sums[ITEM_ROWS][WEIGHT_FETCHES] = {{0}};
    fetcher f;
    open_fetcher(&f, a, &t);
    fetch_weights(&f, &t, f.row, 0);
    fetch_inputs(&f, a, input, 0);

    for (int next = STEP_CHUNKS; next <= t.row_chunks; next += STEP_CHUNKS) {
        add_to_row_sums(&f, &t);
#pragma unroll
        for (int i = 0; i < INPUT_FETCHES; i++)
            inputs[f.chunk * INPUT_PITCH + f.row + i * FETCH_ROWS] = f.inputs[i];
            /* A work-item's four columns go 16 apart, so that its neighbours read neighbouring chunks. */
#pragma unroll
        for (int part = 0; part < WEIGHT_FETCHES; part++)
            weights[f.chunk * WEIGHT_PITCH + 64 * part + f.row % 4 * 16 + f.row / 4] = f.weights[part];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (next < t.row_chunks) {
            fetch_weights(&f, &t, f.row, next);
            fetch_inputs(&f, a, input, next);
        }
        multiply_step(sums, inputs + y, weights + x);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    stage_row_sums(&f, row_sums);
    barrier(CLK_LOCAL_MEM_FENCE);
    /* The rows move up, because an array stays in registers only if its indices are constants. */
#pragma unroll 1
    for (int row = y; row < TILE_ROWS; row += 16) {
#pragma unroll
        for (int part = 0; part < WEIGHT_FETCHES; part++) {
            store_four(a, &t, output, row, 64 * part + 4 * x, sums[0][part], row_sum_of(row_sums, row));
#pragma unroll
            for (int r = 0; r + 1 < ITEM_ROWS; r++)
                sums[r][part] = sums[r + 1][part];
        }
    }
}
