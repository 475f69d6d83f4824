/* Integer GEMM and convolution on NVIDIA's tensor cores. Each of the eight warps makes 32 columns of the tile.
 *
 * A sum does not depend on the order of its products. So a lane takes a whole 16-byte chunk of a row as its words for
 * two instructions, and a warp reads adjacent bytes of local memory, with no bank conflict and no swizzle.
 * A matrix has rows r and r + 64, which one work-item fetches. It stores them interleaved, so that one load fills the
 * four registers of an instruction.
 * Local memory has two buffers. A step multiplies from one while it fills the other, and so needs only one barrier.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    TILE_COLUMNS; DOT_NVIDIA or MATRIX_STAND_IN. */
#include "gemm/matrix_instruction.h"

#define WARPS_ACROSS (TILE_COLUMNS / 32)
#define WARP_ROWS (TILE_ROWS * WARPS_ACROSS / 8)
#define MATRICES_DOWN (WARP_ROWS / 16)
#define INPUT_CHUNKS (TILE_ROWS * STEP_CHUNKS)
#define WEIGHT_CHUNKS (TILE_COLUMNS * STEP_CHUNKS)
#define BUFFER_CHUNKS (INPUT_CHUNKS + WEIGHT_CHUNKS)

INLINE void stage(const fetcher *f, __local uint4 *buffer)
{
    const uint4 upper = f->inputs[0], lower = f->inputs[1];
    __local uint2 *weights = (__local uint2 *)(buffer + INPUT_CHUNKS) + get_local_id(0);
    buffer += get_local_id(0);
    buffer[0] = (uint4)(upper.x, lower.x, upper.y, lower.y);
    buffer[CONV_GPU_GROUP] = (uint4)(upper.z, lower.z, upper.w, lower.w);
#pragma unroll
    for (int i = 0; i < WEIGHT_FETCHES; i++) {
        weights[i * CONV_GPU_GROUP] = f->weights[i].lo;
        weights[WEIGHT_CHUNKS + i * CONV_GPU_GROUP] = f->weights[i].hi;
    }
}

/* `inputs` is at the lane's fragment of its first matrix, and so is `weights`. */
INLINE_WITH_BARRIER void multiply_step(int4 sums[MATRICES_DOWN][4], __local const uint4 *inputs,
                                       __local const uint2 *weights, __local fragments *exchange)
{
    UNROLL_ON_GPU
    for (int part = 0; part < 2; part++, inputs += CONV_GPU_GROUP, weights += WEIGHT_CHUNKS) {
        const uint2 columns[4] = {weights[0], weights[32], weights[64], weights[96]};
        UNROLL_ON_GPU
        for (int m = 0; m < MATRICES_DOWN; m++) {
            const uint4 rows = inputs[32 * m];
            UNROLL_ON_GPU
            for (int n = 0; n < 4; n++)
                sums[m][n] = multiply_matrices(rows, columns[n], sums[m][n], exchange);
        }
    }
}

TILED_KERNEL void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                           const conv_arguments arguments)
{
    __local uint4 buffers[2 * BUFFER_CHUNKS];
    const conv_arguments *a = &arguments;
    const tile t = open_tile(a, packed, get_group_id(0) * TILE_ROWS, TILE_COLUMNS);
    const int warp = get_local_id(0) / 32, quad = get_local_id(0) % 32 / 4, in_quad = get_local_id(0) % 4;
    const int first_row = warp / WARPS_ACROSS * (WARP_ROWS / 2) + quad, warp_column = warp % WARPS_ACROSS * 32;
    /* Column g of matrix n is column g / 2 * 8 + 2n + g % 2 of the warp, so a lane's results are eight neighbours. */
    const int fetched_column = warp / 4 * 32 + quad / 2 * 8 + warp % 4 * 2 + quad % 2;
    int4 sums[MATRICES_DOWN][4] = {{0}};
    fetcher f;
    open_fetcher(&f, a, &t);

    /* The first step only fills a buffer, and the last only multiplies. */
    for (int next = 0; next <= t.row_chunks; next += STEP_CHUNKS) {
        __local uint4 *filled = buffers + (next & STEP_CHUNKS ? BUFFER_CHUNKS : 0);
        __local const uint4 *full = buffers + (next & STEP_CHUNKS ? 0 : BUFFER_CHUNKS);
        if (next < t.row_chunks) {
            fetch_weights(&f, &t, fetched_column, next);
            fetch_inputs(&f, a, input, next);
        }
        if (next > 0)
            multiply_step(sums, full + first_row * STEP_CHUNKS + in_quad,
                          (__local const uint2 *)(full + INPUT_CHUNKS) + (warp_column + quad) * STEP_CHUNKS + in_quad,
                          (__local fragments *)filled);
        if (next < t.row_chunks) {
            add_to_row_sums(&f, &t);
            stage(&f, filled);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    __local uint *row_sums = (__local uint *)buffers;
    stage_row_sums(&f, row_sums);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_ON_GPU
    for (int i = 0; i < 4 * MATRICES_DOWN; i++) {
        const int m = i / 4, n = i % 2 * 2, row = first_row + 8 * m + i % 4 / 2 * FETCH_ROWS;
        const int4 four =
            i % 4 < 2 ? (int4)(sums[m][n].lo, sums[m][n + 1].lo) : (int4)(sums[m][n].hi, sums[m][n + 1].hi);
        store_four(a, &t, output, row, warp_column + 8 * in_quad + 2 * n, four, row_sum_of(row_sums, row));
    }
}
