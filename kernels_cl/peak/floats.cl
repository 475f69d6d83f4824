/* The multiply-adds of a CPU core in floats, which are exact for a while, as in gemm/float_tile.cl. */
#include "common/inlining.h"
#include "peak/arguments.h"

#define EXACT_ROUNDS 64 /* after which a lane still holds less than 2^24 */

SINGLE_ITEM_KERNEL void peak(__global uint *restrict sums, peak_arguments arguments)
{
#pragma OPENCL FP_CONTRACT ON
    const float one = arguments.one, product = arguments.left * arguments.right;
    const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    uint16 total = 0;
    for (uint done = 0; done < arguments.rounds; done += EXACT_ROUNDS) {
        /* Chains that started alike would be computed only once. */
        float16 chains[PEAK_CHAINS];
#pragma unroll
        for (int i = 0; i < PEAK_CHAINS; i++)
            chains[i] = convert_float16(lanes + 16 * i);
        const uint rounds = min(arguments.rounds - done, (uint)EXACT_ROUNDS);
        for (uint step = rounds * (PEAK_ROUND / PEAK_CHAINS / 16); step > 0; step--) {
#pragma unroll
            for (int i = 0; i < PEAK_CHAINS; i++)
                chains[i] = chains[i] * one + product;
        }
#pragma unroll
        for (int i = 0; i < PEAK_CHAINS; i++)
            total += as_uint16(convert_int16(chains[i]) - (lanes + 16 * i));
    }
    const uint4 four = total.s0123 + total.s4567 + total.s89ab + total.scdef;
    sums[get_global_id(0)] = four.x + four.y + four.z + four.w;
}
