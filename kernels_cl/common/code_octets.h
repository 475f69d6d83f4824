/* For GPUs: the codes of eight values fill CODE_BITS bytes, which move in the widest pieces that are aligned. */
#include "common/elements.h"

#if CODE_BITS == 8
typedef ulong code_piece;
#elif CODE_BITS == 4
typedef uint code_piece;
#elif CODE_BITS % 2 == 0
typedef ushort code_piece;
#else
typedef uchar code_piece;
#endif
#define PIECES_PER_OCTET (CODE_BITS / (uint)sizeof(code_piece))

INLINE ulong load_code_octet(__global const uchar *codes, ulong octet)
{
    ulong stream = 0;
#pragma unroll
    for (uint i = 0; i < PIECES_PER_OCTET; i++)
        stream |= (ulong)((__global const code_piece *)codes)[octet * PIECES_PER_OCTET + i]
                  << i * 8 * sizeof(code_piece);
    return stream;
}

INLINE void store_code_octet(ulong stream, __global uchar *codes, ulong octet)
{
#pragma unroll
    for (uint i = 0; i < PIECES_PER_OCTET; i++)
        ((__global code_piece *)codes)[octet * PIECES_PER_OCTET + i] =
            (code_piece)(stream >> i * 8 * sizeof(code_piece));
}
