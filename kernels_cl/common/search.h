/* The `search` rule: for each of SEARCH_TERMS, take search_candidate() and sum search_term() over the group's values,
 * each as search_prepare() leaves it; then call search_end(). The sums fit 32 bits for groups of up to 256 values.
 * Such a group can instead search_add() its values to one tally, which is faster, and take its search_total().
 * Defined by: reference/scale_search.c.
 * Options:    SEARCH; CODES_BELOW and CODES_ABOVE for NVFP4; SHRINK_CANDIDATES and SHRINK_DENOMINATOR for integers,
 *          and CANDIDATES_ABOVE with SIGNED_SCALES. */
#include "common/scales.h"

#if SEARCH

#ifndef SEARCH_SUM
#define SEARCH_SUM lane_uint
#endif

/* Both are in the search's own units. */
typedef struct search_value {
    lane_float value;
#if IS_INTEGER
    lane_uint top_level; /* on its side of zero, as the bits of its sum with INTEGER_ROUNDER */
#endif
} search_value;

typedef struct search_scale {
    lane_float step, inverse;
} search_scale;

#if SCALE_FORMAT == SCALE_E8M0

/* The larger scale differs from `floor` in two ways only. It gains on values that `floor` clips, and it loses on values
 * that `floor` puts on an odd subnormal step. Each is exact as an integer in a unit of its own. */
#define SEARCH_TERMS 2
#define GAIN 0
#define LOSS 1
#define GAIN_UNIT_EXPONENT (2 * MAX_EXPONENT - MANTISSA_BITS - 22)
#define LOSS_UNIT_EXPONENT (2 * (MIN_EXPONENT - MANTISSA_BITS) - 24)

INLINE search_scale search_candidate(group_scale plain, value_range range, lane_int term,
                                     const quantization_arguments *problem)
{
    const lane_float per_unit = term == GAIN ? (lane_float)as_float(F32_POWER_OF_TWO(-GAIN_UNIT_EXPONENT))
                                             : (lane_float)-as_float(F32_POWER_OF_TWO(-LOSS_UNIT_EXPONENT));
    return (search_scale){0, per_unit};
}

/* What the larger scale gains on this value. The bound keeps an infinity's defined; search_end() ignores it. */
INLINE search_value search_prepare(lane_float x, group_scale plain, value_range range)
{
    const lane_float value =
        as_lane_float(least(magnitude_bits(apply_scale(x, plain)), F32_POWER_OF_TWO(MAX_EXPONENT + 1)));
    const lane_float a = round_to_element(value);
    const lane_float b = 2.0f * round_to_element(0.5f * value);
    return (search_value){(b - a) * ((value - a) + (value - b))};
}

typedef lane_uint search_tally;
#define EMPTY_TALLY 0U

INLINE search_tally search_add(search_tally tally, search_value gain, search_scale unit)
{
    const lane_float counted = gain.value * unit.inverse;
    return tally + as_lane_uint(CONVERT(GREATER(counted, 0.0f), lane_int));
}

INLINE lane_uint search_total(search_tally tally)
{
    return tally;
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
#elif SIGNED_SCALES
#define SEARCH_TERMS SHRINK_CANDIDATES
#define PLAIN_TERM CANDIDATES_ABOVE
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
    const lane_float factor =
        exact_divide(CONVERT(SHRINK_DENOMINATOR + PLAIN_TERM - term, lane_float), (float)SHRINK_DENOMINATOR);
    return storable_scale(exact_multiply(plain.step, factor), problem->scale_type);
#endif
}

/* The sign bit of a group's scale. A negative scale sees each value mirrored. */
INLINE lane_uint scale_sign(value_range range)
{
    return range.positive > range.negative ? (lane_uint)(SIGNED_SCALES ? F32_SIGN : 0U) : (lane_uint)0U;
}

INLINE lane_float error_unit(value_range range)
{
    const lane_uint field = largest_of(range) >> 23;
    return as_lane_float(field >= 254U ? 0U : least(260U + ELEMENT_BITS - field, 254U) << 23);
}

INLINE search_scale search_candidate(group_scale plain, value_range range, lane_int term,
                                     const quantization_arguments *problem)
{
    const group_scale candidate = scale_from_stored(candidate_bits(plain, term, problem), 0, problem);
    const lane_uint unbounded = as_lane_uint(exact_multiply(candidate.step, error_unit(range)));
    const lane_float step = as_lane_float(least(greatest(unbounded, F32_POWER_OF_TWO(-60)), F32_POWER_OF_TWO(60)));
    return (search_scale){step, exact_divide(1.0f, step)};
}

INLINE search_value search_prepare(lane_float x, group_scale plain, value_range range)
{
    search_value prepared = {exact_multiply(magnitude_of(x), error_unit(range))};
#if IS_INTEGER
    const lane_int mirrored = as_lane_int(as_lane_uint(x) ^ scale_sign(range));
    const lane_int top = mirrored < 0 ? plain.zero_point - ELEMENT_LOW : ELEMENT_HIGH - plain.zero_point;
    prepared.top_level = as_lane_uint(top) + as_uint(INTEGER_ROUNDER);
#endif
    return prepared;
}

/* A tally is 2^23 plus a sum, so adding to it rounds to an integer. No square is a tie, so order cannot matter. */
typedef lane_float search_tally;
#define EMPTY_TALLY 0x1p23f

/* Plain operators will do: in these units, anything subnormal adds nothing. */
INLINE search_tally search_add(search_tally tally, search_value x, search_scale candidate)
{
#if IS_INTEGER
    const lane_uint level = as_lane_uint(fused_multiply_add(x.value, candidate.inverse, INTEGER_ROUNDER));
    const lane_float element = as_lane_float(least(level, x.top_level)) - INTEGER_ROUNDER;
#else
    const lane_float element = round_to_element(x.value * candidate.inverse);
#endif
    const lane_float error = fused_multiply_add(-element, candidate.step, x.value);
    return fused_multiply_add(error, error, tally);
}

/* Exact under 2^23, and at least that otherwise, which never wins in a group of up to 256 values. */
INLINE lane_uint search_total(search_tally tally)
{
    return as_lane_uint(tally) - as_uint(EMPTY_TALLY);
}

INLINE group_scale search_end(group_scale plain, value_range range, const SEARCH_SUM *sums, SEARCH_SUM count,
                              const quantization_arguments *problem)
{
    const SEARCH_SUM cap = GREATER(count, (SEARCH_SUM)256) << 15;
    const SEARCH_SUM plain_error = LESSER(sums[PLAIN_TERM], cap);
    const SEARCH_SUM margin = 4 * count + (plain_error >> 20);
    SEARCH_SUM least_error = plain_error;
    lane_int best = PLAIN_TERM;
#pragma unroll
    for (int term = 0; term < SEARCH_TERMS; term++) {
        best = sums[term] + margin < least_error ? term : best;
        least_error = LESSER(sums[term] + margin, least_error);
    }
    const lane_uint sign = scale_sign(range) >> (problem->scale_type == TYPE_F32 ? 0 : 16);
    return scale_from_stored(candidate_bits(plain, best, problem) | sign, plain.zero_point, problem);
}

#endif

INLINE lane_uint search_term(search_value x, search_scale candidate)
{
    const lane_uint term = search_total(search_add(EMPTY_TALLY, x, candidate));
    return IS_INTEGER && ELEMENT_BITS > 4 ? least(term, 1U << 23) : term;
}

#else
typedef char search_value;
#endif
