/* The nz and swizzled layouts. A work-item moves one piece: the bytes of a row that stay together.
 * Defined by: reference/layouts.c.
 * Options:    PIECE, which also names the permutation: 32 for nz codes, 2 for nz scales, 4 for swizzled scales. */
#include "arrange/arguments.h"

__kernel void arrange(__global const uchar *restrict source, __global uchar *restrict target, const arrangement problem)
{
    /* Work-items follow the arranged order. */
    const ulong piece = get_global_id(0);
    const ulong pieces_across = problem.padded_columns / PIECE;
    if (piece >= problem.padded_rows * pieces_across)
        return;
#if PIECE == 32
    const ulong row = piece % problem.padded_rows;
    const ulong column = piece / problem.padded_rows * PIECE;
#elif PIECE == 2
    const ulong row = piece / 16 / pieces_across * 16 + piece % 16;
    const ulong column = piece / 16 % pieces_across * PIECE;
#else
    const ulong row = piece / 128 / pieces_across * 128 + piece % 4 * 32 + piece % 128 / 4;
    const ulong column = piece / 128 % pieces_across * PIECE;
#endif
    const ulong plain = row * problem.columns + column;
    const uint length =
        row < problem.rows && column < problem.columns ? (uint)min(problem.columns - column, (ulong)PIECE) : 0;
    __global const uchar *from = source + (problem.is_undone ? piece * PIECE : plain);
    __global uchar *to = target + (problem.is_undone ? plain : piece * PIECE);
    if (PIECE == 32 && length == PIECE && ((size_t)from | (size_t)to) % 16 == 0) {
        ((__global uint4 *)to)[0] = ((__global const uint4 *)from)[0];
        ((__global uint4 *)to)[1] = ((__global const uint4 *)from)[1];
        return;
    }
    if (PIECE == 32 && length == PIECE) {
        vstore16(vload16(0, from), 0, to);
        vstore16(vload16(1, from), 1, to);
        return;
    }
    for (uint i = 0; i < (problem.is_undone ? length : PIECE); i++)
        to[i] = i < length ? from[i] : 0;
}
