/* Lines of codes to the rows layout: a work-item takes PATCH octets of PATCH rows. Eight codes fill whole bytes.
 * Defined by: clqi_packed_byte().
 * Options:    PATCH. */
#include "rounding/lines.h"

ROUNDING_KERNEL void pack_codes(__global const uchar *codes, __global const uint *line_of_column,
                                __global uchar *packed, packing_arguments problem)
{
    const uint bits = problem.code_bits;
    const long row_bytes = (problem.columns * bits + 7) / 8;
    const long octets = (problem.columns + 7) / 8;
    const long across = (octets + PATCH - 1) / PATCH;
    const long first_row = get_global_id(0) / across * PATCH;
    const long first_octet = get_global_id(0) % across * PATCH;
    for (long row = first_row; row < LESSER(first_row + PATCH, problem.rows); row++)
        for (long octet = first_octet; octet < LESSER(first_octet + PATCH, octets); octet++) {
            const uint count = (uint)LESSER(problem.columns - octet * 8, 8L);
            ulong stream = 0;
            for (uint i = 0; i < count; i++) {
                const uint code = codes[line_of_column[octet * 8 + i] * problem.stride + row] ^ problem.flipped_bits;
                stream |= (ulong)(code & ((1U << bits) - 1)) << i * bits;
            }
            for (uint i = 0; i * 8 < count * bits; i++)
                packed[row * row_bytes + octet * bits + i] = (uchar)(stream >> i * 8);
        }
}
