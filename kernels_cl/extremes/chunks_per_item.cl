/* The largest negative and positive magnitude of each chunk of values, for CPUs.
 * Defined by: clqi_range_of() in reference/scale_rules.c.
 * Options:    CHUNK, CHUNKS_PER_ITEM. */
#include "common/runs.h"

SINGLE_ITEM_KERNEL void extremes(__global const stored_float *restrict input, __global uint *restrict ranges,
                                 ulong count)
{
    const ulong end = LESSER((get_global_id(0) + 1) * CHUNKS_PER_ITEM * (ulong)CHUNK, count);
    for (ulong first = get_global_id(0) * CHUNKS_PER_ITEM * (ulong)CHUNK; first < end; first += CHUNK) {
        const ulong chunk_end = LESSER(first + CHUNK, end);
        keys negative = 0;
        keys positive = 0;
        ulong at = first;
        for (; at + RUN <= chunk_end; at += RUN) {
            prefetch_run(input + at + PREFETCH_DISTANCE / sizeof(stored_float));
            negative = greatest_keys(negative, input + at, RUN, NEGATIVE);
            positive = greatest_keys(positive, input + at, RUN, POSITIVE);
        }
        negative = greatest_keys_with_tail(negative, input + at, chunk_end - at, NEGATIVE);
        positive = greatest_keys_with_tail(positive, input + at, chunk_end - at, POSITIVE);
        ranges[first / CHUNK * 2] = greatest_magnitude(negative).s0;
        ranges[first / CHUNK * 2 + 1] = greatest_magnitude(positive).s0;
    }
}
