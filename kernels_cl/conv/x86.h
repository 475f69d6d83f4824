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

/* Four vectors of sums to one of bytes. Each 16 bytes of it hold four lanes of each, in turn. */
INLINE vector requantize(const vector *sums, __global const float *multipliers, const byte_range *range)
{
    vector rounded[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        rounded[i] = scale_and_round(sums[i], multipliers + i * LANES, range->greatest);
    const vector low = vpaddsw(vpackssdw(rounded[0], rounded[1]), range->zero_point);
    const vector high = vpaddsw(vpackssdw(rounded[2], rounded[3]), range->zero_point);
    return vpmaxub(vpackuswb(low, high), range->least) ^ range->flip;
}
