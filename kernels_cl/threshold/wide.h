/* 128-bit integers, modulo 2^128, and a logarithm in fixed point: the same bits on every device, with no fp64. */
typedef struct {
    ulong low, high;
} wide;

wide wide_of(ulong low)
{
    const wide result = {low, 0};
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

/* For the centre of each sixteenth of 1..2: its reciprocal, and minus the logarithm of that, with 31 fraction bits. */
__constant uint reciprocals[16] = {
    0x7C1F07C2, 0x75075075, 0x6EB3E453, 0x69069069, 0x63E7063E, 0x5F417D06, 0x5B05B05B, 0x572620AE,
    0x5397829D, 0x50505050, 0x4D4873ED, 0x4A7904A8, 0x47DC11F7, 0x456C797E, 0x4325C53F, 0x41041041,
};
__constant uint logarithms[16] = {
    0x03F05362, 0x0B786945, 0x129552F8, 0x19525A9D, 0x1FB9186E, 0x25D1C576, 0x2BA37B7F, 0x3134670E,
    0x3689EEF7, 0x3BA8D40A, 0x40954A96, 0x45530F4B, 0x49E5784A, 0x4E4F834D, 0x5293E177, 0x56B50131,
};

int fraction_product(int a, int b)
{
    return (long)a * b >> 31;
}

/* ln(number) with 26 fraction bits, off by under 0.7 of the last; `number` is above 0. */
uint fixed_log(ulong number)
{
    const uint exponent = 63 - clz(number);
    const uint significand = number << (63 - exponent) >> 32;
    const uint part = significand >> 27 & 15;
    /* ln(1 + x) by its series, for |x| under 1/32. */
    const int x = (long)((ulong)significand * reciprocals[part] >> 31) - 0x80000000L;
    int series = fraction_product(x, 0x1999999A) - 0x20000000;
    series = fraction_product(x, series) + 0x2AAAAAAB;
    series = fraction_product(x, series) - 0x40000000;
    const long sum = (long)(exponent * 0x58B90BFBE8E8UL >> 16) + logarithms[part] + x +
                     fraction_product(x, fraction_product(x, series));
    return (sum + 16) >> 5;
}
