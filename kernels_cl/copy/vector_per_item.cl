/* Copy, 16 bytes a work-item.
 * Assumes: 16-byte aligned arrays. */
__kernel void copy(__global const uchar *restrict source, __global uchar *restrict target, ulong bytes)
{
    const ulong first = get_global_id(0) * 16UL;
    if (first + 16 <= bytes)
        *(__global uint4 *)(target + first) = *(__global const uint4 *)(source + first);
    else
        for (ulong at = first; at < bytes; at++)
            target[at] = source[at];
}
