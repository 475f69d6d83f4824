/* Encodes up to eight values of a row with their stored scales, in any grouping and at any alignment. Each row starts a
 * new octet, and one past the last does nothing. */
#include "common/groups.h"
#include "quantize/contract.h"

INLINE void encode_any_octet(ulong octet, __global const stored_float *input, __global uchar *codes,
                             __global const void *scales, __global const int *zero_points,
                             const quantization_arguments *problem)
{
    const ulong octets = (problem->code_columns + 7) / 8;
    const ulong row = octet / octets, column = octet % octets * 8;
    const ulong index = row * problem->code_columns + column;
    if (index >= problem->extent[0] * problem->extent[1] * problem->extent[2])
        return;
    const uint count = (uint)LESSER(problem->code_columns - column, 8UL);
    ulong stream = 0;
    for (uint i = 0; i < count; i++) {
        const group_scale scale = load_scale(scales, zero_points, group_of_index(index + i, problem), problem);
        stream |= (ulong)encode(widen(input[index + i], FLOAT_TYPE), scale, problem) << i * CODE_BITS;
    }
    for (uint i = 0; i < CODE_BYTES(count); i++)
        codes[row * CODE_BYTES(problem->code_columns) + CODE_BYTES(column) + i] = (uchar)(stream >> 8 * i);
}
