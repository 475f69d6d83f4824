/* The exact 8-bit multiply-adds of an x86 core, with no loads between them.
 * Options: LANES (8 or 16), VNNI. */
#include "peak/arguments.h"

typedef uint lanes __attribute__((ext_vector_type(LANES)));

#if VNNI
#define PRODUCTS_PER_LANE 4
#define SPREAD 0x01010101U
#else
#define PRODUCTS_PER_LANE 2
#define SPREAD 0x00010001U
#endif

__kernel void peak(__global uint *restrict sums, peak_arguments arguments)
{
    const lanes left = arguments.left * SPREAD;
    const lanes right = arguments.right * SPREAD;
    lanes chains[PEAK_CHAINS];
#pragma unroll
    for (int i = 0; i < PEAK_CHAINS; i++)
        chains[i] = 0;
    for (uint step = arguments.rounds * (PEAK_ROUND / PEAK_CHAINS / LANES / PRODUCTS_PER_LANE); step > 0; step--) {
#pragma unroll
        for (int i = 0; i < PEAK_CHAINS; i++) {
#if VNNI
            __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(chains[i]) : "v"(left), "v"(right));
#else
            lanes products;
            __asm__ volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                             : "+v"(chains[i]), "=&v"(products)
                             : "v"(left), "v"(right));
#endif
        }
    }
    lanes total = 0;
#pragma unroll
    for (int i = 0; i < PEAK_CHAINS; i++)
        total += chains[i];
    uint sum = 0;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        sum += total[lane];
    sums[get_global_id(0)] = sum;
}
