/* The nearest value on a grid.
 * Defined by: reference/feedback.c.
 * Options:    LEVEL_KIND. */
#include "rounding/lines.h"

/* Adding this rounds a small float to an integer, which is left in the low bits. */
#define LEVEL_ROUNDER 0x1.8p23f

typedef struct grid {
    lane_float step, offset;
} grid;

typedef struct grid_point {
    lane_float value;
    lane_uint code;
} grid_point;

INLINE grid load_grid(__global const float *array, long index, const grid_arguments *grids)
{
    grid loaded = {FLOATS_AT(array + index), 0.0f};
    if (grids->has_offsets)
        loaded.offset = FLOATS_AT(array + grids->candidates * grids->runs * grids->lanes + index);
    return loaded;
}

#if LEVEL_KIND == LEVELS_INTEGER

INLINE grid_point nearest_level(lane_float scaled, const grid_arguments *grids)
{
    const lane_float raised = GREATER(scaled, splat(grids->low));
    const lane_float rounded = LESSER(raised, splat(grids->high)) + LEVEL_ROUNDER;
    return (grid_point){rounded - LEVEL_ROUNDER, as_lane_uint(rounded) - as_uint(grids->low + LEVEL_ROUNDER)};
}

#elif LEVEL_KIND == LEVELS_MINIFLOAT

/* Adding a float whose last place is the format's step makes the adder do the rounding. */
INLINE grid_point nearest_level(lane_float scaled, const grid_arguments *grids)
{
    const uint dropped = 23 - grids->mantissa_bits;
    const lane_uint sign = as_lane_uint(scaled) & F32_SIGN;
    const lane_uint clipped = least(magnitude_bits(scaled), as_uint(grids->high));
    const lane_uint binade = greatest(clipped & F32_INFINITY, F32_POWER_OF_TWO(grids->min_exponent));
    const lane_float rounder = as_lane_float(binade + (dropped << 23));
    const lane_float rounded = as_lane_float(clipped) + rounder;
    const lane_uint code =
        as_lane_uint(rounded) - as_lane_uint(rounder) + ((binade - F32_POWER_OF_TWO(grids->min_exponent)) >> dropped);
    return (grid_point){as_lane_float(as_lane_uint(rounded - rounder) | sign), code | sign >> (32 - grids->bits)};
}

#else

/* An integer that orders as the float does, even where a subnormal compares as zero. */
INLINE lane_int rank_of(lane_float x)
{
    const lane_int magnitude = as_lane_int(magnitude_bits(x));
    return as_lane_int(x) < 0 ? -magnitude : magnitude;
}

INLINE grid_point nearest_level(lane_float scaled, const grid_arguments *grids)
{
    const lane_int rank = rank_of(scaled);
    grid_point point = {grids->table[0], 0U};
#pragma unroll
    for (uint code = 1; code < 16; code++) {
        const lane_int border = rank_of((grids->table[code - 1] + grids->table[code]) * 0.5f);
        point.value = rank > border ? splat(grids->table[code]) : point.value;
        point.code = rank > border ? (lane_uint)code : point.code;
    }
    return point;
}

#endif

INLINE grid_point nearest_point(lane_float x, grid on, const grid_arguments *grids)
{
    const lane_float scaled = exact_divide(grids->has_offsets ? exact_add(x, on.offset) : x, on.step);
    grid_point point = nearest_level(magnitude_bits(scaled) > F32_INFINITY ? splat(0.0f) : scaled, grids);
    point.value = exact_multiply(point.value, on.step);
    if (grids->has_offsets)
        point.value = exact_add(point.value, negated(on.offset));
    return point;
}

INLINE lane_float add_cost(lane_float cost, float weight, lane_float x, lane_float value)
{
    const lane_float miss = exact_add(x, negated(value));
    return exact_fma(exact_multiply(weight, miss), miss, cost);
}
