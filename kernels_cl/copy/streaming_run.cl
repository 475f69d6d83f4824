/* Copy for CPUs: a work-item takes a long run, and its stores bypass the cache, so the target is never read.
 * Options: BYTES_PER_ITEM. */
typedef uchar cache_line __attribute__((ext_vector_type(64)));
typedef cache_line unaligned_line __attribute__((aligned(1)));

__kernel void copy(__global const uchar *restrict source, __global uchar *restrict target, ulong bytes)
{
    ulong at = get_global_id(0) * (ulong)BYTES_PER_ITEM;
    const ulong end = min(bytes, at + BYTES_PER_ITEM);
    for (; at < end && (size_t)(target + at) % 64; at++)
        target[at] = source[at];
    for (; at + 64 <= end; at += 64) {
        const cache_line line = *(__global const unaligned_line *)(source + at);
        __builtin_nontemporal_store(line, (__global cache_line *)(target + at));
    }
    for (; at < end; at++)
        target[at] = source[at];
#ifdef __SSE__
    __builtin_ia32_sfence();
#endif
}
