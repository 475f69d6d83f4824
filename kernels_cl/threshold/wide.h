/* 128-bit integers, modulo 2^128, and a logarithm in fixed point: the same bits on every device, with no fp64. */
#include "common/inlining.h"
#include "threshold/arguments.h"

wide wide_of(ulong low)
{
    const wide result = {low, 0};
    return result;
}

/* `bits` is from 1 to 63. */
wide wide_shifted(ulong number, uint bits)
{
    const wide result = {number << bits, number >> (64 - bits)};
    return result;
}

wide wide_add(wide a, wide b)
{
    const wide sum = {a.low + b.low, a.high + b.high + (a.low + b.low < a.low)};
    return sum;
}

wide wide_subtract(wide a, wide b)
{
    const wide difference = {a.low - b.low, a.high - b.high - (a.low < b.low)};
    return difference;
}

wide wide_multiply(wide a, uint factor)
{
    const ulong carried = (a.low >> 32) * factor + ((a.low & 0xFFFFFFFF) * factor >> 32);
    const wide product = {a.low * factor, a.high * factor + (carried >> 32)};
    return product;
}

/* As signed numbers whose difference does not overflow. */
bool wide_is_less(wide a, wide b)
{
    return (long)wide_subtract(a, b).high < 0;
}

/* `fraction` has 32 fraction bits. */
INLINE int16 scaled(int16 number, int16 fraction)
{
    return convert_int16(convert_long16(number) * convert_long16(fraction) >> 32);
}

/* ln(1.5 + x) with 31 fraction bits, for |x| up to a half: its Chebyshev interpolant of degree 10, by Estrin's scheme.
 */
INLINE int16 log_of_significand(int16 x)
{
    const int16 square = scaled(x, x), fourth = scaled(square, square);
    const int16 low = 870729689 + scaled(1431655796, x) + scaled(-477218607 + scaled(212094683, x), square);
    const int16 middle = -106047062 + scaled(56613850, x) + scaled(-31455282 + scaled(17468148, x), square);
    const int16 high = -10175334 + scaled(8053864, x) + scaled(-4855451, square);
    return low + scaled(middle + scaled(high, fourth), fourth);
}

/* The logarithms of numbers above 0, with 26 fraction bits, off by under 0.75 of the last. */
INLINE uint16 fixed_logs(ulong16 numbers)
{
    const ulong16 leading_zeros = clz(numbers);
    const int16 x = as_int16(convert_uint16(numbers << leading_zeros >> 31)) ^ INT_MIN;
    const ulong16 whole = (63 - leading_zeros) * 0x58B90BFBE8E8UL >> 16; /* ln 2 has 47 fraction bits there */
    return convert_uint16((whole + as_ulong16(convert_long16(log_of_significand(x))) + 16) >> 5);
}
