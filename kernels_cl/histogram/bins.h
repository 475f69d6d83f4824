/* What the histogram kernels share. Values are handled as f32 bits, so flushing subnormals changes nothing.
 * Options: INPUT_F32, INPUT_F16 or INPUT_BF16. */
#include "common/inlining.h"
#include "histogram/arguments.h"

#define MAGNITUDE_BITS 0x7FFFFFFF
#define INFINITY_BITS 0x7F800000

/* A result is these words, then the negative side's counts, then the positive side's. */
enum {
    SPAN,
    MIN_KEY,
    MAX_KEY,
    ZEROS,
    NANS,
    INFINITIES,
    IGNORED,
    HEADER_WORDS = 16
};

#ifdef INPUT_F32
typedef int element;
#else
typedef ushort element;
#endif

int load_bits(__global const element *values)
{
#if defined(INPUT_F32)
    return *values;
#elif defined(INPUT_F16)
    return as_int(vload_half(0, (__global const half *)values));
#else
    return as_int((uint)*values << 16);
#endif
}

int log2_of(uint power_of_two)
{
    return 31 - (int)clz(power_of_two);
}

/* Orders as the floats do, with both zeros at 0. */
int order_key(int bits)
{
    return bits < 0 ? -(bits & MAGNITUDE_BITS) : bits;
}

/* The span that holds both extremes, which cross if there are none. */
int span_between(int min_key, int max_key, int least_span)
{
    if (min_key > max_key)
        return least_span;
    const int magnitude = max(max(-min_key, max_key), 1);
    return max(least_span, magnitude >> 23 ? (magnitude >> 23) - 126 : -117 - clz(magnitude));
}

/* The bits of 2^exponent, for -148 to 128. */
int power_bits(int exponent)
{
    return exponent >= -126 ? (exponent + 127) << 23 : 1 << (exponent + 149);
}

int bin_of(int magnitude, int width_exponent)
{
    const int field = max(magnitude >> 23, 1);
    const int significand = magnitude - ((field - 1) << 23);
    const int shift = width_exponent + 150 - field;
    return shift < 0 ? significand << -shift : significand >> min(shift, 31);
}

/* The quick way to a bin: a magnitude under `bound` times `per_width`, truncated. The product is exact where it
 * matters, and a subnormal on either side of it is in bin 0 whether or not the device flushes it. */
typedef struct {
    int bound;
    float per_width;
} quick_rule;

/* For the first `bins` bins. With a subnormal width, only zeros are under the bound. */
quick_rule quick_rule_for(int width_exponent, uint bins, int limit)
{
    quick_rule rule = {1, 1.0f};
    if (width_exponent >= -126) {
        rule.bound = min(power_bits(width_exponent + log2_of(bins)), limit + 1);
        rule.per_width = as_float(power_bits(-width_exponent));
    }
    return rule;
}
