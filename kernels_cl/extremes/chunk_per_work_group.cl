/* The largest negative and positive magnitude of each chunk of values, for any device.
 * Defined by: clqi_range_of() in reference/scale_rules.c.
 * Options:    CHUNK, WORK_GROUP.
 * Assumes:    16-byte aligned arrays. */
#include "common/octets.h"

#if FLOAT_TYPE == TYPE_F32
#define VALUES_PER_WORD 1
#else
#define VALUES_PER_WORD 2
#endif
#define VALUES_PER_LOAD (4 * VALUES_PER_WORD)

/* Stored magnitudes order as integers. With the sign bit at the top, the other side's are negative. */
INLINE int2 take(int2 so_far, uint top_aligned)
{
    return max(so_far, as_int2((uint2)(top_aligned ^ F32_SIGN, top_aligned)));
}

INLINE int2 take_word(int2 so_far, uint word)
{
    return VALUES_PER_WORD == 1 ? take(so_far, word) : take(take(so_far, word << 16), word & 0xFFFF0000U);
}

__kernel __attribute__((reqd_work_group_size(WORK_GROUP, 1, 1))) void
extremes(__global const stored_float *restrict input, __global uint2 *restrict ranges, ulong count)
{
    __local uint2 shared[WORK_GROUP];
    const uint shift = VALUES_PER_WORD == 1 ? 0 : 16;
    __global const stored_float *chunk = input + get_group_id(0) * (ulong)CHUNK;
    const uint length = (uint)LESSER(count - get_group_id(0) * (ulong)CHUNK, (ulong)CHUNK);
    const uint loads = length / VALUES_PER_LOAD;

    int2 mine = 0;
    for (uint i = get_local_id(0); i < loads; i += WORK_GROUP) {
        const uint4 words = ((__global const uint4 *)chunk)[i];
        mine = take_word(take_word(take_word(take_word(mine, words.x), words.y), words.z), words.w);
    }
    if (loads * VALUES_PER_LOAD + get_local_id(0) < length)
        mine = take(mine, (uint)chunk[loads * VALUES_PER_LOAD + get_local_id(0)] << shift);
    const uint2 all = work_group_greatest(as_uint2(mine), shared) >> shift;
    if (get_local_id(0) == 0)
        ranges[get_group_id(0)] = as_uint2((float2)(widen(all.x, FLOAT_TYPE), widen(all.y, FLOAT_TYPE)));
}
