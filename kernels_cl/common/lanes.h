/* The number formats are written once, for "lanes": one value on a GPU, or 8 or 16 in a CPU's vector (LANES).
 * Such code has no branches on data, and uses a comparison only before `?`, since a vector's true is -1. */
#include "common/exact_float.h"
#include "common/inlining.h"

#if LANES == 16
typedef float16 lane_float;
typedef int16 lane_int;
typedef uint16 lane_uint;
#define as_lane_float as_float16
#define as_lane_int as_int16
#define as_lane_uint as_uint16
/* Clang's builtin, because PoCL's own conversions work on half a vector at a time. */
#define CONVERT(x, type) __builtin_convertvector((x), type)
#elif LANES == 8
typedef float8 lane_float;
typedef int8 lane_int;
typedef uint8 lane_uint;
#define as_lane_float as_float8
#define as_lane_int as_int8
#define as_lane_uint as_uint8
#define CONVERT(x, type) __builtin_convertvector((x), type)
#else
typedef float lane_float;
typedef int lane_int;
typedef uint lane_uint;
#define as_lane_float as_float
#define as_lane_int as_int
#define as_lane_uint as_uint
#define CONVERT(x, type) ((type)(x))
#endif

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

#define F32_SIGN 0x80000000U
#define F32_MAGNITUDE 0x7FFFFFFFU
#define F32_INFINITY 0x7F800000U
#define F32_LARGEST 0x7F7FFFFFU
#define F32_NAN 0x7FC00000U
#define F32_POWER_OF_TWO(exponent) ((uint)((exponent) + 127) << 23)

INLINE lane_uint least(lane_uint a, lane_uint b)
{
    return LESSER(a, b);
}

INLINE lane_uint greatest(lane_uint a, lane_uint b)
{
    return GREATER(a, b);
}

/* One rounding. PoCL's fma() works on part of a vector at a time, so on x86 the compiler is asked instead. */
INLINE lane_float fused_multiply_add(lane_float a, lane_float b, lane_float c)
{
#if LANES == 16 && defined(__FMA__)
#if __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#elif defined(__AVX512F__)
    return __builtin_ia32_vfmaddps512_mask(a, b, c, 0xFFFF, 4);
#else
    return (float16)(__builtin_ia32_vfmaddps256(a.lo, b.lo, c.lo), __builtin_ia32_vfmaddps256(a.hi, b.hi, c.hi));
#endif
#elif LANES == 8 && defined(__FMA__)
#if __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#else
    return __builtin_ia32_vfmaddps256(a, b, c);
#endif
#else
    return fma(a, b, c);
#endif
}

INLINE lane_uint magnitude_bits(lane_float x)
{
    return as_lane_uint(x) & F32_MAGNITUDE;
}

INLINE lane_float magnitude_of(lane_float x)
{
    return as_lane_float(magnitude_bits(x));
}
