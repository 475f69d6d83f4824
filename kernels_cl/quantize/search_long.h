/* For CPUs: the search of one long group of integers, 16 values at a time. Its sums are ulongs. */
#include "quantize/vectors.h"

#include "common/groups.h"

#if SEARCH

/* Values are prepared this many at a time, and their terms fit 32 bits. */
#define SEARCH_CHUNK 512

INLINE void add_chunk_terms(const search_value *values, uint vectors, search_scale candidates, ulong8 *sums)
{
#pragma nounroll
    for (int first = 0; first < SEARCH_TERMS; first += TERMS_AT_ONCE) {
        search_scale taken[TERMS_AT_ONCE];
        uint16 some[TERMS_AT_ONCE];
#pragma unroll
        for (int term = 0; term < TERMS_AT_ONCE; term++) {
            taken[term] = (search_scale){candidates.step[first + term], candidates.inverse[first + term]};
            some[term] = 0;
        }
        for (uint i = 0; i < vectors; i++)
#pragma unroll
            for (int term = 0; term < TERMS_AT_ONCE; term++)
                some[term] += search_term(values[i], taken[term]);
#pragma unroll
        for (int term = 0; term < TERMS_AT_ONCE; term++)
            sums[first + term] += CONVERT(some[term].lo + some[term].hi, ulong8);
    }
}

/* `plain` and `range` are the same in every lane. */
INLINE group_scale search_rectangle(__global const stored_float *input, rectangle group, group_scale plain,
                                    value_range range, const quantization_arguments *problem)
{
    const search_scale candidates = search_candidate(plain, range, as_int16(LANE_NUMBERS), problem);
    ulong8 spread[SEARCH_TERMS] = {0};
    for (ulong row = 0; row < group.rows; row++) {
        for (ulong at = 0; at < group.columns; at += SEARCH_CHUNK) {
            __global const stored_float *chunk = input + group.first + row * problem->columns + at;
            const uint count = (uint)LESSER(group.columns - at, (ulong)SEARCH_CHUNK);
            search_value values[SEARCH_CHUNK / LANES];
            for (uint i = 0; i < count / LANES; i++)
                values[i] = search_prepare(load_floats(chunk + i * LANES), plain, range);
            /* The zeros that fill the last vector have no error. */
            if (count % LANES)
                values[count / LANES] =
                    search_prepare(load_some_floats(chunk + count / LANES * LANES, count % LANES), plain, range);
            add_chunk_terms(values, (count + LANES - 1) / LANES, candidates, spread);
        }
    }
    ulong sums[SEARCH_TERMS];
    for (int term = 0; term < SEARCH_TERMS; term++) {
        const ulong4 halved = spread[term].lo + spread[term].hi;
        sums[term] = halved.x + halved.y + halved.z + halved.w;
    }
    return search_end(plain, range, sums, group.rows * group.columns, problem);
}

#endif
