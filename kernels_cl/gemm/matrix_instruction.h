/* NVIDIA's mma.m16n8k32 on signed bytes, and a stand-in for it that any device runs.
 * A warp of 32 lanes holds the matrices between them. With g = lane / 4 and t = lane % 4, a lane has:
 *   a.x, a.z  row g of A, words t and t + 4      a.y, a.w  the same of row g + 8
 *   b.x, b.y  column g of B, words t and t + 4
 *   c.x, c.y  row g of C, columns 2t and 2t + 1  c.z, c.w  the same of row g + 8
 * Options: MATRIX_STAND_IN. */
#include "gemm/gpu_tiles.h"

typedef struct fragments {
    uint4 a;
    uint2 b, unused;
} fragments;

#ifdef MATRIX_STAND_IN
/* Lanes swap fragments through `exchange`, which has one for each, so the whole work-group must call this together. */
INLINE_WITH_BARRIER int4 multiply_matrices(uint4 a, uint2 b, int4 c, __local fragments *exchange)
{
    const int id = get_local_id(0), lane = id % 32;
    exchange[id].a = a;
    exchange[id].b = b;
    barrier(CLK_LOCAL_MEM_FENCE);
    __local const fragments *rows = exchange + id / 4 * 4;
    __local const fragments *columns = exchange + id - lane + lane % 4 * 8;
#pragma nounroll
    for (int t = 0; t < 4; t++) {
        const uint4 row = rows[t].a;
        const uint2 even = columns[t].b, odd = columns[4 + t].b;
        c = (int4)(dot_bytes(row.z, even.y, dot_bytes(row.x, even.x, c.x)),
                   dot_bytes(row.z, odd.y, dot_bytes(row.x, odd.x, c.y)),
                   dot_bytes(row.w, even.y, dot_bytes(row.y, even.x, c.z)),
                   dot_bytes(row.w, odd.y, dot_bytes(row.y, odd.x, c.w)));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return c;
}
#else
INLINE int4 multiply_matrices(uint4 a, uint2 b, int4 c, __local fragments *exchange)
{
    int c0 = c.x, c1 = c.y, c2 = c.z, c3 = c.w;
    __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3)
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return (int4)(c0, c1, c2, c3);
}
#endif
