/* For GPUs: eight consecutive values a work-item, moved 16 bytes at a time. Indices are multiples of 8. */
#include "common/floats.h"

INLINE void widen_pair(uint pair, float *values)
{
#if FLOAT_TYPE == TYPE_F16
    const float2 widened = vload_half2(0, (const half *)&pair);
    values[0] = widened.x;
    values[1] = widened.y;
#else
    values[0] = as_float(pair << 16);
    values[1] = as_float(pair & 0xFFFF0000U);
#endif
}

INLINE void load_octet(__global const stored_float *input, ulong index, float *values)
{
#if FLOAT_TYPE == TYPE_F32
    __global const float4 *source = (__global const float4 *)(input + index);
    vstore4(source[0], 0, values);
    vstore4(source[1], 1, values);
#else
    const uint4 pairs = *(__global const uint4 *)(input + index);
    widen_pair(pairs.x, values);
    widen_pair(pairs.y, values + 2);
    widen_pair(pairs.z, values + 4);
    widen_pair(pairs.w, values + 6);
#endif
}

/* Leaves in every work-item the greatest `mine` of the work-group. */
INLINE_WITH_BARRIER uint2 work_group_greatest(uint2 mine, __local uint2 *shared)
{
    const uint item = get_local_id(0);
    shared[item] = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint active = WORK_GROUP / 2; active > 0; active /= 2) {
        if (item < active)
            shared[item] = max(shared[item], shared[item + active]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return shared[0];
}
