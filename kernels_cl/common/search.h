/* The `search` rule: for each of SEARCH_TERMS, take search_candidate() and sum search_term() over the group; then call
 * search_end(). The sums fit 32 bits for groups of up to 256 values.
 * Defined by: reference/scale_search.c.
 * Options:    SEARCH; CODES_BELOW and CODES_ABOVE for NVFP4; SHRINK_CANDIDATES and SHRINK_DENOMINATOR for integers. */
#include "common/scales.h"

#if SEARCH

#ifndef SEARCH_SUM
#define SEARCH_SUM lane_uint
#endif

#if SCALE_FORMAT == SCALE_E8M0

/* The larger scale differs from `floor` in two ways only. It gains on values that `floor` clips, and it loses on values
 * that `floor` puts on an odd subnormal step. Each is exact as an integer in a unit of its own. */
#define SEARCH_TERMS 2
#define GAIN 0
#define LOSS 1
#define GAIN_UNIT_EXPONENT (2 * MAX_EXPONENT - MANTISSA_BITS - 22)
#define LOSS_UNIT_EXPONENT (2 * (MIN_EXPONENT - MANTISSA_BITS) - 24)

INLINE group_scale search_candidate(group_scale plain, int term, const quantization_arguments *problem)
{
    return plain;
}

INLINE lane_uint search_term(lane_float x, group_scale plain, value_range range, int term)
{
    /* The bound keeps an infinity's terms defined; search_end() ignores them. */
    const lane_uint scaled = least(magnitude_bits(apply_scale(x, plain)), F32_POWER_OF_TWO(MAX_EXPONENT + 1));
    const lane_float value = as_lane_float(scaled);
    const lane_float a = round_to_element(value);
    const lane_float b = 2.0f * round_to_element(0.5f * value);
    const lane_float gain = (b - a) * ((value - a) + (value - b));
    const lane_float counted = term == GAIN ? gain * as_float(F32_POWER_OF_TWO(-GAIN_UNIT_EXPONENT))
                                            : gain * -as_float(F32_POWER_OF_TWO(-LOSS_UNIT_EXPONENT));
    return as_lane_uint(CONVERT(GREATER(counted, 0.0f), lane_int));
}

INLINE group_scale search_end(group_scale plain, value_range range, const SEARCH_SUM *sums, SEARCH_SUM count,
                              const quantization_arguments *problem)
{
    const SEARCH_SUM loss = sums[LOSS] >> LESSER(GAIN_UNIT_EXPONENT - LOSS_UNIT_EXPONENT, 31);
    const lane_uint byte = sums[GAIN] > loss && range.positive < F32_INFINITY ? plain.stored + 1U : plain.stored;
    return scale_from_stored(byte, 0, problem);
}

#else

/* A term is the squared error of one candidate; they run from the largest scale to the smallest. */
#if SCALE_FORMAT == SCALE_E4M3
#define SEARCH_TERMS (CODES_ABOVE + 1 + CODES_BELOW)
#define PLAIN_TERM CODES_ABOVE
#else
#define SEARCH_TERMS SHRINK_CANDIDATES
#define PLAIN_TERM 0
#endif

INLINE lane_uint candidate_bits(group_scale plain, lane_int term, const quantization_arguments *problem)
{
#if SCALE_FORMAT == SCALE_E4M3
    const lane_uint code = plain.stored + as_lane_uint(CODES_ABOVE - term);
    return least(greatest(code, (uint)LEAST_SCALE), (uint)GREATEST_SCALE);
#else
    const lane_float factor = exact_divide(CONVERT(SHRINK_DENOMINATOR - term, lane_float), (float)SHRINK_DENOMINATOR);
    return storable_scale(exact_multiply(plain.step, factor), problem->scale_type);
#endif
}

INLINE group_scale search_candidate(group_scale plain, int term, const quantization_arguments *problem)
{
    return scale_from_stored(candidate_bits(plain, term, problem), plain.zero_point, problem);
}

INLINE lane_uint search_term(lane_float x, group_scale candidate, value_range range, int term)
{
#if IS_INTEGER
    const lane_float origin =
        INTEGER_ROUNDER + (HAS_ZERO_POINTS ? CONVERT(candidate.zero_point, lane_float) : (lane_float)0);
    const lane_float element = magnitude_of(rounded_level(x, candidate) - origin);
#else
    const lane_float element = round_to_element(apply_scale(magnitude_of(x), candidate));
#endif
    const lane_uint restored = least(as_lane_uint(exact_multiply(element, candidate.step)), F32_LARGEST);
    const lane_float unit = as_lane_float(least(265U - (largest_of(range) >> 23), 254U) << 23);
    const lane_float error = exact_multiply(exact_add(magnitude_of(x), as_lane_float(restored ^ F32_SIGN)), unit);
    return as_lane_uint(CONVERT(error * error, lane_int));
}

INLINE group_scale search_end(group_scale plain, value_range range, const SEARCH_SUM *sums, SEARCH_SUM count,
                              const quantization_arguments *problem)
{
    const SEARCH_SUM margin = count + (sums[PLAIN_TERM] >> 20);
    SEARCH_SUM least_error = GREATER(sums[PLAIN_TERM], margin) - margin;
    lane_int best = PLAIN_TERM;
#pragma unroll
    for (int term = 0; term < SEARCH_TERMS; term++) {
        best = sums[term] < least_error ? term : best;
        least_error = LESSER(sums[term], least_error);
    }
    return scale_from_stored(candidate_bits(plain, best, problem), plain.zero_point, problem);
}

#endif
#endif
