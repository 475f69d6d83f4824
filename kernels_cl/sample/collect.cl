/* Copies the scattered pieces that a sampling check needs into one array, so that one transfer brings them all.
 * A work-group takes a piece, which is its operand, its first byte there, its first byte in `collected`, and its size.
 */
__kernel void collect(__global const uchar *operand0, __global const uchar *operand1, __global const uchar *operand2,
                      __global const uchar *operand3, __global const uchar *operand4, __global const uchar *operand5,
                      __global const uchar *operand6, __global const uchar *operand7, __global const ulong *pieces,
                      __global uchar *collected)
{
    __global const ulong *piece = pieces + 4 * get_group_id(0);
    const ulong operand = piece[0], from = piece[1], to = piece[2], bytes = piece[3];
    __global const uchar *source = operand == 0   ? operand0
                                   : operand == 1 ? operand1
                                   : operand == 2 ? operand2
                                   : operand == 3 ? operand3
                                   : operand == 4 ? operand4
                                   : operand == 5 ? operand5
                                   : operand == 6 ? operand6
                                                  : operand7;
    for (ulong i = get_local_id(0); i < bytes; i += get_local_size(0))
        collected[to + i] = source[from + i];
}
