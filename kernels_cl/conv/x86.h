/* The x86 instructions that the CPU kernels need, at either width. They are assembly because the kernel compiler may
 * not know that the processor has VNNI. None saturates a sum.
 * Options: VECTOR_BYTES (32 or 64), VNNI (0 or 1). */
#include "conv/geometry.h"

#define LANES (VECTOR_BYTES / 4)

typedef int vector __attribute__((ext_vector_type(LANES)));
typedef float float_vector __attribute__((ext_vector_type(LANES)));
typedef vector unaligned_vector __attribute__((aligned(1), may_alias));

/* A CPU has one address space, so one routine can read private and global memory alike. */
#define PLAIN(pointer) ((uchar *)(size_t)(pointer))

INLINE vector load_vector(const uchar *source)
{
    return *(const unaligned_vector *)source;
}

INLINE void store_vector(uchar *target, vector value)
{
    *(unaligned_vector *)target = value;
}

#define LIMITED(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))

#if VECTOR_BYTES == 64
typedef char byte_vector __attribute__((vector_size(64)));

/* A vector from memory that ends at `end`. */
INLINE vector load_before(const uchar *source, const uchar *end)
{
    if (__builtin_expect(source + VECTOR_BYTES <= end, 1))
        return load_vector(source);
    const byte_vector none = __builtin_astype((vector)0, byte_vector);
    return __builtin_astype(
        __builtin_ia32_loaddquqi512_mask((const byte_vector *)source, none, (1UL << (end - source)) - 1), vector);
}

/* Stores `count` bytes, or all if that is more. */
INLINE void store_first(uchar *target, vector bytes, int count)
{
    __builtin_ia32_storedquqi512_mask((byte_vector *)target, __builtin_astype(bytes, byte_vector),
                                      count < VECTOR_BYTES ? (1UL << count) - 1 : ~0UL);
}

INLINE vector repeat_sixteen(int4 bytes)
{
    return (vector)(bytes, bytes, bytes, bytes);
}
#else
typedef int4 unaligned_half __attribute__((aligned(1), may_alias));
typedef int unaligned_four __attribute__((aligned(1), may_alias));

/* Fewer bytes than a vector, in pieces that may overlap. */
static __attribute__((noinline)) void copy_few(uchar *restrict target, const uchar *restrict source, int count)
{
    if (count >= 16) {
        *(unaligned_half *)target = *(const unaligned_half *)source;
        *(unaligned_half *)(target + count - 16) = *(const unaligned_half *)(source + count - 16);
    } else if (count >= 4) {
#pragma unroll
        for (int i = 0; i < 16; i += 4)
            *(unaligned_four *)(target + min(i, count - 4)) = *(const unaligned_four *)(source + min(i, count - 4));
    } else {
#pragma unroll
        for (int i = 0; i < 3; i++)
            target[min(i, count - 1)] = source[min(i, count - 1)];
    }
}

INLINE vector load_before(const uchar *source, const uchar *end)
{
    if (__builtin_expect(source + VECTOR_BYTES <= end, 1))
        return load_vector(source);
    vector bytes = 0;
    copy_few((uchar *)&bytes, source, end - source);
    return bytes;
}

INLINE void store_first(uchar *target, vector bytes, int count)
{
    if (__builtin_expect(count >= VECTOR_BYTES, 1)) {
        store_vector(target, bytes);
        return;
    }
    const vector spilled = bytes;
    copy_few(target, (const uchar *)&spilled, count);
}

INLINE vector repeat_sixteen(int4 bytes)
{
    return (vector)(bytes, bytes);
}
#endif

INLINE vector repeat_byte(int byte)
{
    return (vector)(int)((uint)(uchar)byte * 0x01010101U);
}

#define DEFINE_INSTRUCTION(name)                                      \
    INLINE vector name(vector a, vector b)                            \
    {                                                                 \
        vector result;                                                \
        __asm__(#name " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b)); \
        return result;                                                \
    }

DEFINE_INSTRUCTION(vpunpcklbw)
DEFINE_INSTRUCTION(vpunpckhbw)
DEFINE_INSTRUCTION(vpunpcklwd)
DEFINE_INSTRUCTION(vpunpckhwd)
DEFINE_INSTRUCTION(vpackssdw)
DEFINE_INSTRUCTION(vpackuswb)
DEFINE_INSTRUCTION(vpaddsw)
DEFINE_INSTRUCTION(vpmaxub)
DEFINE_INSTRUCTION(vpshufb)

/* Makes words of a byte from each vector. Of each 16 bytes, the first four go to the first quarter, and so on. */
INLINE void interleave_four(vector a, vector b, vector c, vector d, vector *quarters)
{
    const vector low = vpunpcklbw(a, b), high = vpunpckhbw(a, b);
    const vector later_low = vpunpcklbw(c, d), later_high = vpunpckhbw(c, d);
    quarters[0] = vpunpcklwd(low, later_low);
    quarters[1] = vpunpckhwd(low, later_low);
    quarters[2] = vpunpcklwd(high, later_high);
    quarters[3] = vpunpckhwd(high, later_high);
}

/* Adds to each lane the two products of its signed 16-bit halves. */
INLINE vector dot_shorts(vector sums, vector a, vector b)
{
#if VNNI
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    vector products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
#endif
    return sums;
}

#if VNNI
/* Adds to each lane the four products of its unsigned `values` and signed `weights`. */
INLINE vector dot_bytes(vector sums, vector values, vector weights)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(values), "v"(weights));
    return sums;
}
#endif

/* What requantize() needs, in every lane. */
typedef struct byte_range {
    float_vector greatest;
    vector zero_point, least, flip;
} byte_range;

/* Packing saturates to u8, so an i8 result is made 128 too high and flipped. */
INLINE byte_range byte_range_of(const conv_arguments *a)
{
    const int shift = UCHAR_MAX - a->output_greatest - a->output_zero_point;
    const int zero_point = a->output_zero_point + shift;
    return (byte_range){(float)a->output_greatest, zero_point * 0x10001, repeat_byte(a->output_least + zero_point),
                        repeat_byte(shift)};
}

/* A value too low for 32 bits converts to the least one, which is as good. */
INLINE vector scale_and_round(vector sums, __global const float *multipliers, float_vector greatest)
{
    float_vector v = __builtin_convertvector(sums, float_vector) * *(__global const float_vector *)multipliers;
    v = v < greatest ? v : greatest;
    vector rounded;
    __asm__("vcvtps2dq %1, %0" : "=v"(rounded) : "v"(v));
    return rounded;
}

/* Four vectors of sums to one of bytes, where only the first `count` matter. Each 16 bytes of it hold four lanes of
 * each, in turn. */
INLINE vector requantize(const vector *sums, const int count, __global const float *multipliers,
                         const byte_range *range)
{
    vector rounded[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        rounded[i] = i < count ? scale_and_round(sums[i], multipliers + i * LANES, range->greatest) : rounded[0];
    const vector low = vpaddsw(vpackssdw(rounded[0], rounded[1]), range->zero_point);
    const vector high = count > 2 ? vpaddsw(vpackssdw(rounded[2], rounded[3]), range->zero_point) : low;
    return vpmaxub(vpackuswb(low, high), range->least) ^ range->flip;
}
