/* Integer GEMM and convolution on NVIDIA's tensor cores. Each of the eight warps makes 32 columns of the tile.
 *
 * A sum does not depend on the order of its products. So a lane takes a whole 16-byte chunk of a row as its words for
 * two instructions, and a quarter of a warp reads 128 adjacent bytes, with no bank conflict and no swizzle.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    TILE_COLUMNS; DOT_NVIDIA or MATRIX_STAND_IN. */
#include "gemm/matrix_instruction.h"

#define WARPS_ACROSS (TILE_COLUMNS / 32)
#define WARP_ROWS (TILE_ROWS * WARPS_ACROSS / 8)
#define MATRICES_DOWN (WARP_ROWS / 16)

/* `inputs` is at the lane's chunk of its first row, and `weights` at that of its first column. */
INLINE_WITH_BARRIER void multiply_step(int4 sums[MATRICES_DOWN][4], __local const uint4 *inputs,
                                       __local const uint4 *weights, __local fragments *exchange)
{
    uint4 columns[4];
#pragma unroll
    for (int n = 0; n < 4; n++)
        columns[n] = weights[2 * n * STEP_CHUNKS];
    UNROLL_ON_GPU
    for (int m = 0; m < MATRICES_DOWN; m++) {
        const uint4 upper = inputs[16 * m * STEP_CHUNKS], lower = inputs[(16 * m + 8) * STEP_CHUNKS];
        UNROLL_ON_GPU
        for (int turn = 0; turn < 8; turn++) {
            const int n = turn % 4;
            const uint4 rows =
                turn < 4 ? (uint4)(upper.x, lower.x, upper.y, lower.y) : (uint4)(upper.z, lower.z, upper.w, lower.w);
            sums[m][n] = multiply_matrices(rows, turn < 4 ? columns[n].lo : columns[n].hi, sums[m][n], exchange);
        }
    }
}

TILED_KERNEL void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                           const conv_arguments arguments)
{
    __local uint4 inputs[TILE_ROWS * STEP_CHUNKS], weights[TILE_COLUMNS * STEP_CHUNKS];
    __local uint row_sums[TILE_ROWS * STEP_CHUNKS];
    __local fragments exchange[EXCHANGED_FRAGMENTS];
    const conv_arguments *a = &arguments;
    const tile t = open_tile(a, packed, get_group_id(0) * TILE_ROWS, TILE_COLUMNS);
    const int warp = get_local_id(0) / 32, quad = get_local_id(0) % 32 / 4, in_quad = get_local_id(0) % 4;
    const int first_row = warp / WARPS_ACROSS * WARP_ROWS + quad, warp_column = warp % WARPS_ACROSS * 32;
    /* Column g of matrix n is column g / 2 * 8 + 2n + g % 2 of the warp, so a lane's results are eight neighbours. */
    const int fed_column = warp_column + quad / 2 * 8 + quad % 2;
    int4 sums[MATRICES_DOWN][4] = {{0}};
    fetcher f;
    open_fetcher(&f, a, &t);
    fetch(&f, a, &t, input, 0);

    for (int next = STEP_CHUNKS; next <= t.row_chunks; next += STEP_CHUNKS) {
        stage_inputs(&f, &t, inputs, STEP_CHUNKS, 1);
#pragma unroll
        for (int i = 0; i < WEIGHT_FETCHES; i++)
            weights[i * CONV_GPU_GROUP + get_local_id(0)] = f.weights[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (next < t.row_chunks)
            fetch(&f, a, &t, input, next);
        multiply_step(sums, inputs + first_row * STEP_CHUNKS + in_quad, weights + fed_column * STEP_CHUNKS + in_quad,
                      exchange);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    stage_row_sums(&f, row_sums);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_ON_GPU
    for (int i = 0; i < 4 * MATRICES_DOWN; i++) {
        const int m = i / 4, n = i % 2 * 2, row = first_row + i / 2 * 8;
        const int4 four =
            i % 4 < 2 ? (int4)(sums[m][n].lo, sums[m][n + 1].lo) : (int4)(sums[m][n].hi, sums[m][n + 1].hi);
        store_four(a, &t, output, row, warp_column + 8 * in_quad + 2 * n, four, row_sum_of(row_sums, row));
    }
}
