/* The 8-bit multiply-adds of one work-item, with no loads between them.
 * Options: one of NVIDIA_MMA, NVIDIA_DP4A and AMD_DOT4, or none for 32-bit multiplies. */
#include "peak/arguments.h"

#ifdef AMD_DOT4
#if !__has_builtin(__builtin_amdgcn_udot4)
#undef AMD_DOT4
#endif
#endif

#if defined(NVIDIA_MMA)
#define PRODUCTS_PER_STEP 128 /* a thread's share of 16 x 8 x 32 */
#elif defined(NVIDIA_DP4A) || defined(AMD_DOT4)
#define PRODUCTS_PER_STEP 16
#else
#define PRODUCTS_PER_STEP 4
#endif

static uint add_products(uint sum, peak_arguments arguments)
{
    const uint left = arguments.left * 0x01010101U;
    const uint right = arguments.right * 0x01010101U;
#if defined(NVIDIA_DP4A)
    __asm__ volatile("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));
    return sum;
#elif defined(AMD_DOT4)
    return __builtin_amdgcn_udot4(left, right, sum, false);
#else
    return sum * arguments.one + arguments.left * arguments.right;
#endif
}

static uint4 advance(uint4 chain, peak_arguments arguments)
{
    uint x = chain.x, y = chain.y, z = chain.z, w = chain.w;
#if defined(NVIDIA_MMA)
    __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%5, %5}, "
                     "{%0, %1, %2, %3};"
                     : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
                     : "r"(arguments.left * 0x01010101U), "r"(arguments.right * 0x01010101U));
    return (uint4)(x, y, z, w);
#else
    return (uint4)(add_products(x, arguments), add_products(y, arguments), add_products(z, arguments),
                   add_products(w, arguments));
#endif
}

__kernel void peak(__global uint *restrict sums, peak_arguments arguments)
{
    /* Chains that started alike, in one work-item or in several, would be computed only once. */
    const uint4 start = (uint4)(0, 1, 2, 3) + (uint)get_global_id(0);
    uint4 chains[PEAK_CHAINS];
#pragma unroll
    for (int i = 0; i < PEAK_CHAINS; i++)
        chains[i] = start + 4 * i;
    for (uint step = arguments.rounds * (PEAK_ROUND / PEAK_CHAINS / PRODUCTS_PER_STEP); step > 0; step--) {
#pragma unroll
        for (int i = 0; i < PEAK_CHAINS; i++)
            chains[i] = advance(chains[i], arguments);
    }
    uint4 total = 0;
#pragma unroll
    for (int i = 0; i < PEAK_CHAINS; i++)
        total += chains[i] - (start + 4 * i);
    if (get_global_id(0) < arguments.items)
        sums[get_global_id(0)] = total.x + total.y + total.z + total.w;
}
