/* Lines of codes to the rows layout: a work-item takes PATCH bytes of PATCH rows.
 * Defined by: clqi_packed_byte().
 * Options:    PATCH. */
#include "rounding/lines.h"

__kernel void pack_codes(__global const uchar *codes, __global const uint *line_of_column, __global uchar *packed,
                         packing_arguments problem)
{
    const long row_bytes = (problem.columns + problem.codes_per_byte - 1) / problem.codes_per_byte;
    const long across = (row_bytes + PATCH - 1) / PATCH;
    const long first_row = get_global_id(0) / across * PATCH;
    const long first_byte = get_global_id(0) % across * PATCH;
    for (long row = first_row; row < LESSER(first_row + PATCH, problem.rows); row++)
        for (long byte = first_byte; byte < LESSER(first_byte + PATCH, row_bytes); byte++) {
            const long column = byte * problem.codes_per_byte;
            uint value = codes[line_of_column[column] * problem.stride + row] ^ problem.flipped_bits;
            if (problem.codes_per_byte == 2 && column + 1 < problem.columns)
                value |= (codes[line_of_column[column + 1] * problem.stride + row] ^ problem.flipped_bits) << 4;
            packed[row * row_bytes + byte] = (uchar)value;
        }
}
