/* IEEE f32 operations that give the same bits on every device: the plain operator where the device keeps subnormals and
 * divides correctly (EXACT_FLOAT), integer arithmetic elsewhere. The emulation takes scalars only. A float comparison
 * may see a subnormal as zero there, so compare bits. */
#if EXACT_FLOAT

#define exact_add(a, b) ((a) + (b))
#define exact_multiply(a, b) ((a) * (b))
#define exact_fma(a, b, c) fused_multiply_add((a), (b), (c))

#if DIVIDES_IN_DOUBLES
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

/* OpenCL rounds every quotient of doubles correctly, and a double is so wide that rounding again does no harm. A
 * compiler that can divide floats correctly sees this, and does. */
static inline __attribute__((overloadable)) float divide_in_doubles(float a, float b)
{
    return (float)((double)a / (double)b);
}

#define DIVIDE_VECTORS_IN_DOUBLES(n)                                                                                  \
    static inline __attribute__((overloadable)) float##n divide_in_doubles(float##n a, float##n b)                    \
    {                                                                                                                 \
        return __builtin_convertvector(__builtin_convertvector(a, double##n) / __builtin_convertvector(b, double##n), \
                                       float##n);                                                                     \
    }
DIVIDE_VECTORS_IN_DOUBLES(4)
DIVIDE_VECTORS_IN_DOUBLES(8)
DIVIDE_VECTORS_IN_DOUBLES(16)

#define exact_divide(a, b) divide_in_doubles((__typeof__((a) / (b)))(a), (__typeof__((a) / (b)))(b))
#else
#define exact_divide(a, b) ((a) / (b))
#endif

#else

static inline int exact_field(float x)
{
    return as_uint(x) >> 23 & 0xFF;
}

/* |x| = exact_significand(x) * 2^exact_exponent(x) */
static inline ulong exact_significand(float x)
{
    return (as_uint(x) & 0x7FFFFF) | (exact_field(x) ? 0x800000 : 0);
}

static inline int exact_exponent(float x)
{
    return max(exact_field(x), 1) - 150;
}

static inline bool exact_is_special(float x)
{
    return exact_field(x) == 255 || as_uint(x) << 1 == 0;
}

/* Beside a zero, an infinity or a NaN, a subnormal acts as any number of its sign does. */
static inline float exact_stand_in(float x)
{
    return exact_field(x) == 0 && !exact_is_special(x) ? as_float(as_uint(x) | 0x800000) : x;
}

/* significand * 2^exponent to nearest even, with the sign bit of `sign`. The significand is 1 to 2^61. */
static inline float exact_round(uint sign, ulong significand, int exponent)
{
    const int field = max(63 - (int)clz(significand) + exponent + 127, 1);
    const int dropped = min(field - 150 - exponent, 63);
    const ulong kept = dropped <= 0
                           ? significand << -dropped
                           : (significand + (1UL << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    return as_float((sign & 0x80000000) | (field > 254 ? 0x7F800000 : ((uint)(field - 1) << 23) + (uint)kept));
}

static inline float exact_multiply(float a, float b)
{
    const float product = exact_stand_in(a) * exact_stand_in(b);
    if (exact_is_special(a) || exact_is_special(b) || (exact_field(a) && exact_field(b) && exact_field(product) > 1))
        return product;
    return exact_round(as_uint(a) ^ as_uint(b), exact_significand(a) * exact_significand(b),
                       exact_exponent(a) + exact_exponent(b));
}

static inline float exact_divide(float a, float b)
{
    if (exact_is_special(a) || exact_is_special(b))
        return exact_stand_in(a) / exact_stand_in(b);
    const int shift = (int)clz(exact_significand(a)) - 5;
    const ulong dividend = exact_significand(a) << shift;
    const ulong quotient = dividend / exact_significand(b);
    const bool has_remainder = quotient * exact_significand(b) != dividend;
    return exact_round(as_uint(a) ^ as_uint(b), quotient | has_remainder,
                       exact_exponent(a) - shift - exact_exponent(b));
}

static inline float exact_add(float a, float b)
{
    /* From 2^-77 up, a subnormal is too small to move the other operand, and no sum is subnormal. */
    if (max(exact_field(a), exact_field(b)) >= 50)
        return a + b;
    const bool a_is_larger = as_uint(a) << 1 >= as_uint(b) << 1;
    const float large = a_is_larger ? a : b;
    const float small = a_is_larger ? b : a;
    const int gap = exact_exponent(large) - exact_exponent(small);
    if (gap > 30)
        return large;
    const ulong aligned = exact_significand(large) << gap;
    const ulong sum =
        (as_uint(a) ^ as_uint(b)) >> 31 ? aligned - exact_significand(small) : aligned + exact_significand(small);
    return sum ? exact_round(as_uint(large), sum, exact_exponent(small))
               : as_float(as_uint(a) & as_uint(b) & 0x80000000);
}

static inline bool exact_is_subnormal(float x)
{
    return exact_field(x) == 0 && !exact_is_special(x);
}

static inline float exact_fma(float a, float b, float c)
{
    const float result = fma(exact_stand_in(a), exact_stand_in(b), exact_stand_in(c));
    if (exact_field(a) == 255 || exact_field(b) == 255 || exact_field(c) == 255)
        return result;
    /* Mesa's fma() gives a sum of zeros the wrong sign. */
    if (exact_is_special(a) || exact_is_special(b))
        return exact_is_special(c) ? as_float((as_uint(a) ^ as_uint(b)) & as_uint(c)) : c;
    if (exact_field(a) && exact_field(b) && !exact_is_subnormal(c) && exact_field(result) > 1)
        return result;
    if (exact_is_special(c))
        return exact_multiply(a, b);

    /* Both terms get their leading one at bit 59. What the smaller loses in the alignment leaves a sticky bit. */
    const ulong product = exact_significand(a) * exact_significand(b);
    const int product_shift = (int)clz(product) - 4, c_shift = (int)clz(exact_significand(c)) - 4;
    const int product_exponent = exact_exponent(a) + exact_exponent(b) - product_shift;
    const int c_exponent = exact_exponent(c) - c_shift;
    const ulong p = product << product_shift, q = exact_significand(c) << c_shift;
    const bool product_is_larger = product_exponent > c_exponent || (product_exponent == c_exponent && p > q);
    const ulong large = product_is_larger ? p : q, small = product_is_larger ? q : p;
    const int gap = min((int)abs(product_exponent - c_exponent), 63);
    const ulong aligned = small >> gap | (small >> gap << gap != small);
    const uint product_sign = as_uint(a) ^ as_uint(b);
    const ulong sum = (product_sign ^ as_uint(c)) >> 31 ? large - aligned : large + aligned;
    return sum ? exact_round(product_is_larger ? product_sign : as_uint(c), sum, max(product_exponent, c_exponent))
               : 0.0f;
}

#endif
