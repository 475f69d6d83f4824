/* For CPUs: the search of short groups, one in each lane. */
#include "quantize/vectors.h"

#if SEARCH

/* values[i] holds value number i of each group. */
INLINE group_scale search_lanes(__local const search_value *values, uint count, group_scale plain, value_range range,
                                const quantization_arguments *problem)
{
    search_scale candidates[SEARCH_TERMS];
    uint16 sums[SEARCH_TERMS];
    for (int term = 0; term < SEARCH_TERMS; term++)
        candidates[term] = search_candidate(plain, range, term, problem);
#pragma nounroll
    for (int first = 0; first < SEARCH_TERMS; first += TERMS_AT_ONCE) {
        search_tally some[TERMS_AT_ONCE];
#pragma unroll
        for (int term = 0; term < TERMS_AT_ONCE; term++)
            some[term] = EMPTY_TALLY;
#pragma unroll 2
        for (uint i = 0; i < count; i++)
#pragma unroll
            for (int term = 0; term < TERMS_AT_ONCE; term++)
                some[term] = search_add(some[term], values[i], candidates[first + term]);
#pragma unroll
        for (int term = 0; term < TERMS_AT_ONCE; term++)
            sums[first + term] = search_total(some[term]);
    }
    return search_end(plain, range, sums, count, problem);
}

#endif
