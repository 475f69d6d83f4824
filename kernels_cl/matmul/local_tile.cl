/* An f32 matrix product for GPUs. A work-group of 16 x 16 shares a slab of each operand in local memory, and loads the
 * next into registers meanwhile. A work-item sums QUADS x QUADS squares of 4 x 4, which lie 64 apart.
 * Defined by: clqi_product_element().
 * Options:    QUADS, 1 or 2. */
#include "rounding/lines.h"

#define SIDE (64 * QUADS)
#define SLAB 8
#define LOADS (SIDE * SLAB / 256)
#define OWN (4 * QUADS)

/* Emulated arithmetic is too long to unroll, and too slow to spend on elements outside C. */
#if EXACT_FLOAT
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("nounroll")
#endif

INLINE int own_index(int item, int i)
{
    return i / 4 * 64 + item * 4 + i % 4;
}

/* Neighbouring work-items load neighbouring addresses, whichever way A lies. Gives (depth, row). */
INLINE int2 place_in_a(int load, uint is_transposed)
{
    return is_transposed ? (int2)(load / SIDE, load % SIDE) : (int2)(load % SLAB, load / SLAB);
}

__kernel __attribute__((reqd_work_group_size(16, 16, 1))) void matmul(__global const float *a, __global const float *b,
                                                                      __global float *c, product_arguments problem)
{
    __local float4 a_slab[SLAB][SIDE / 4 + 1], b_slab[SLAB][SIDE / 4];
    const int x = (int)get_local_id(0), y = (int)get_local_id(1), me = y * 16 + x;
    const long first_row = get_group_id(1) * SIDE, first_column = get_group_id(0) * SIDE;
    const int rows = (int)LESSER(problem.rows - first_row, SIDE);
    const int columns = (int)LESSER(problem.columns - first_column, SIDE);
    const int diagonal = problem.is_upper ? (int)clamp(first_row - first_column, (long)-SIDE, (long)SIDE) : -SIDE;
    const long depth = diagonal == SIDE ? 0 : problem.depth;
    const uint flip = problem.subtracts ? F32_SIGN : 0;
    const long a_per_row = problem.a_is_transposed ? 1 : problem.a.stride;
    const long a_per_k = problem.a_is_transposed ? problem.a.stride : 1;
    a += problem.a.first + first_row * a_per_row;
    b += problem.b.first + first_column;
    c += index_in(problem.c, first_row, first_column);

    const bool has_elements = own_index(y, 0) < rows && own_index(x, 0) < columns;
    float sums[OWN][OWN];
#pragma unroll
    for (int i = 0; i < OWN; i++)
#pragma unroll
        for (int j = 0; j < OWN; j++) {
            const int row = own_index(y, i), column = own_index(x, j);
            const bool is_ours = row < rows && column < columns && column >= row + diagonal;
            sums[i][j] = is_ours ? c[row * problem.c.stride + column] : 0.0f;
        }

    for (long next = 0; next < depth + SLAB; next += SLAB) {
        /* Past the depth, -0 times +0 adds -0, which changes no sum, not even a zero's sign. */
        uint next_a[LOADS];
        float next_b[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const int load = me + 256 * i;
            const int2 at = place_in_a(load, problem.a_is_transposed);
            next_a[i] = next + at.x < depth && at.y < rows
                            ? as_uint(a[(next + at.x) * a_per_k + at.y * a_per_row]) ^ flip
                            : F32_SIGN;
            next_b[i] = next + load / SIDE < depth && load % SIDE < columns
                            ? b[(next + load / SIDE) * problem.b.stride + load % SIDE]
                            : 0.0f;
        }
        if (next > 0 && has_elements) {
            UNROLLED
            for (int k = 0; k < SLAB; k++) {
                float left[OWN], right[OWN];
                UNROLLED
                for (int quad = 0; quad < QUADS; quad++) {
                    const float4 p = a_slab[k][16 * quad + y], q = b_slab[k][16 * quad + x];
                    left[4 * quad] = p.x, left[4 * quad + 1] = p.y, left[4 * quad + 2] = p.z, left[4 * quad + 3] = p.w;
                    right[4 * quad] = q.x, right[4 * quad + 1] = q.y;
                    right[4 * quad + 2] = q.z, right[4 * quad + 3] = q.w;
                }
                UNROLLED
                for (int i = 0; i < OWN; i++)
                    UNROLLED
                for (int j = 0; j < OWN; j++)
                    if (EXACT_FLOAT || (own_index(y, i) < rows && own_index(x, j) < columns))
                        sums[i][j] = exact_fma(left[i], right[j], sums[i][j]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const int load = me + 256 * i;
            const int2 at = place_in_a(load, problem.a_is_transposed);
            ((__local float *)a_slab[at.x])[at.y] = as_float(next_a[i]);
            ((__local float *)b_slab[load / SIDE])[load % SIDE] = next_b[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

#pragma unroll
    for (int i = 0; i < OWN; i++)
#pragma unroll
        for (int j = 0; j < OWN; j++) {
            const int row = own_index(y, i), column = own_index(x, j);
            if (row < rows && column < columns && column >= row + diagonal)
                c[row * problem.c.stride + column] = sums[i][j];
        }
}
