/* A panel of Cholesky's factorization: one work-group for its diagonal block, then a work-item for each LANES columns.
 * Defined by: reference/cholesky.c.
 * Options:    LANES, IS_STAGED.
 * Assumes:    the columns beyond the block are a multiple of LANES. */
#include "rounding/panel.h"

INLINE bool passes(float pivot, float least_pivot)
{
    return as_int(pivot) >= as_int(least_pivot) && as_uint(pivot) < F32_INFINITY;
}

/* With 16 lanes, the compiler's own fma stays inline where PoCL's would be a call. */
#if LANES == 16 && defined(__FMA__)
#define scalar_fma __builtin_fmaf
#elif LANES == 16
#define scalar_fma fma
#else
#define scalar_fma exact_fma
#endif

/* A work-item owns columns of the block, so each step needs only the finished row before it. */
ROUNDING_KERNEL void factor_block(__global float *matrix, __global uint *has_failed, cholesky_arguments problem)
{
    __local float block[PANEL_LINES][PANEL_LINES + 1];
    const int count = (int)problem.count, me = (int)get_local_id(0), workers = (int)get_local_size(0);
    for (int row = 0; row < count; row++)
        for (int column = me; column < count; column += workers)
            if (column >= row)
                block[row][column] = matrix[index_in(problem.matrix, row, column)];
    for (int k = 0; k < count; k++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const float pivot = block[k][k];
        const bool is_usable = passes(pivot, problem.least_pivot);
        if (!is_usable && me == 0)
            *has_failed = 1;
        for (int column = k + 1 + me; column < count; column += workers)
            block[column][k] = is_usable ? exact_divide(block[k][column], pivot) : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int column = k + 1 + me; column < count; column += workers)
            for (int row = k + 1; row <= column; row++)
                block[row][column] =
                    scalar_fma(as_float(as_uint(block[row][k]) ^ F32_SIGN), block[k][column], block[row][column]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int row = 0; row < count; row++)
        for (int column = me; column < count; column += workers)
            matrix[index_in(problem.matrix, row, column)] = block[row][column];
}

ROUNDING_KERNEL void factor_columns(__global float *matrix, __global uint *has_failed, cholesky_arguments problem)
{
    __local float staged[STAGED_FLOATS];
    const long column = problem.count + get_global_id(0) * LANES, stride = problem.matrix.stride;
    __global float *corner = matrix + problem.matrix.first;
    const panel work = {corner, stride, 1, corner + column, stride, staged};
    stage_panel(work, (int)problem.count);
    for (int row = 0; column < problem.size && row < problem.count; row++) {
        const lane_float sum = add_finished_lines(work, row, FLOATS_AT(work.lines + row * stride), F32_SIGN);
        finish_line(work, row, sum, true);
        const float pivot = coefficient(work, row, row);
        const lane_float lower = passes(pivot, problem.least_pivot) ? exact_divide(sum, pivot) : splat(0.0f);
#if LANES == 16
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            corner[(column + lane) * stride + row] = lower[lane];
#else
        corner[column * stride + row] = lower;
#endif
    }
}
