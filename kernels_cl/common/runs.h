/* For CPUs: runs of 32 consecutive values in vectors, at any alignment. */
#define LANES 16
#include "common/cpu_memory.h"
#include "common/floats.h"

#define RUN 32

#define LANE_NUMBERS ((uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))

/* Lists of a macro's values, for the constant indices of a shuffle. */
#define EIGHT(f, i) f(i), f(i + 1), f(i + 2), f(i + 3), f(i + 4), f(i + 5), f(i + 6), f(i + 7)
#define SIXTEEN(f, i) EIGHT(f, i), EIGHT(f, i + 8)

/* How far ahead of its reads a kernel asks for memory, in bytes. */
#define PREFETCH_DISTANCE 4096

INLINE void prefetch_run(__global const stored_float *run)
{
    PREFETCH(run);
    if (FLOAT_TYPE == TYPE_F32)
        PREFETCH(run + 16);
}

INLINE float16 widen_halves(short16 halves)
{
#ifdef __AVX512F__
    return __builtin_ia32_vcvtph2ps512_mask(halves, (float16)0, 0xFFFF, 4);
#elif defined(__F16C__)
    return (float16)(__builtin_ia32_vcvtph2ps256(halves.lo), __builtin_ia32_vcvtph2ps256(halves.hi));
#else
    return widen(CONVERT(as_ushort16(halves), uint16), TYPE_F16);
#endif
}

/* To nearest even. The values are within f16's range. */
INLINE ushort16 narrow_to_halves(float16 x)
{
#ifdef __AVX512F__
    return as_ushort16(__builtin_ia32_vcvtps2ph512_mask(x, 0, (short16)0, 0xFFFF));
#elif defined(__F16C__)
    return as_ushort16((short16)(__builtin_ia32_vcvtps2ph256(x.lo, 0), __builtin_ia32_vcvtps2ph256(x.hi, 0)));
#else
    return CONVERT(narrow(x, TYPE_F16), ushort16);
#endif
}

/* Sixteen values in order. */
INLINE float16 load_floats(__global const stored_float *values)
{
#if FLOAT_TYPE == TYPE_F32
    return LOAD(float16, values);
#elif FLOAT_TYPE == TYPE_F16
    return widen_halves(LOAD(short16, values));
#else
    return widen(CONVERT(LOAD(ushort16, values), uint16), FLOAT_TYPE);
#endif
}

/* Up to sixteen, and then zeros. */
INLINE float16 load_some_floats(__global const stored_float *values, uint count)
{
    uint16 stored = 0;
    for (uint i = 0; i < count; i++)
        stored[i] = values[i];
    return widen(stored, FLOAT_TYPE);
}

/* Maxima are taken on the stored bits, where magnitudes order as signed integers and 16-bit types fill 32 lanes. */
#if FLOAT_TYPE == TYPE_F32
typedef int16 keys;
#define KEYS_PER_VECTOR 16
#define KEY_SIGN INT_MIN
#else
typedef short32 keys;
#define KEYS_PER_VECTOR 32
#define KEY_SIGN (short)SHRT_MIN
#endif

typedef enum side {
    EITHER_SIGN,
    POSITIVE,
    NEGATIVE,
} side;

/* Values of the other side become negative keys. */
INLINE keys keys_of(keys stored, side wanted)
{
    return wanted == EITHER_SIGN ? stored & ~(keys)KEY_SIGN : wanted == NEGATIVE ? stored ^ KEY_SIGN : stored;
}

INLINE keys greater_keys(keys a, keys b)
{
    return GREATER(a, b);
}

/* `count` is a multiple of KEYS_PER_VECTOR. */
INLINE keys greatest_keys(keys so_far, __global const stored_float *values, ulong count, side wanted)
{
    /* Two chains, since each step waits for the one before. */
    keys other = so_far;
    ulong i = 0;
    for (; i + 2 * KEYS_PER_VECTOR <= count; i += 2 * KEYS_PER_VECTOR) {
        so_far = greater_keys(so_far, keys_of(LOAD(keys, values + i), wanted));
        other = greater_keys(other, keys_of(LOAD(keys, values + i + KEYS_PER_VECTOR), wanted));
    }
    if (i < count)
        so_far = greater_keys(so_far, keys_of(LOAD(keys, values + i), wanted));
    return greater_keys(so_far, other);
}

#define FOLD(a, b, low, high)                                                                 \
    greater_keys(REINTERPRET(__builtin_shufflevector(as_uint16(a), as_uint16(b), low), keys), \
                 REINTERPRET(__builtin_shufflevector(as_uint16(a), as_uint16(b), high), keys))
#define LIST(...) __VA_ARGS__

/* Each fold halves the lanes that two vectors' maxima are spread over, and joins them in one. */
INLINE keys fold_halves(keys a, keys b)
{
    return FOLD(a, b, LIST(0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23),
                LIST(8, 9, 10, 11, 12, 13, 14, 15, 24, 25, 26, 27, 28, 29, 30, 31));
}

INLINE keys fold_quarters(keys a, keys b)
{
    return FOLD(a, b, LIST(0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27),
                LIST(4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31));
}

/* Within each 128 bits. */
#define EVEN_WORDS 0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30
#define ODD_WORDS 1, 3, 17, 19, 5, 7, 21, 23, 9, 11, 25, 27, 13, 15, 29, 31

INLINE keys fold_words(keys a, keys b)
{
    return FOLD(a, b, EVEN_WORDS, ODD_WORDS);
}

/* The f32 bits of the greatest key in each 32 bits. Keys are not negative. */
INLINE uint16 magnitudes_of_keys(keys folded)
{
    const uint16 words = as_uint16(folded);
    return FLOAT_TYPE == TYPE_F32 ? words : as_uint16(widen(greatest(words & 0xFFFFU, words >> 16), FLOAT_TYPE));
}

/* The greatest key, in every lane. */
INLINE uint16 greatest_magnitude(keys spread)
{
    spread = fold_halves(spread, spread);
    spread = fold_quarters(spread, spread);
    spread = fold_words(spread, spread);
    return magnitudes_of_keys(fold_words(spread, spread));
}

/* For any count. */
INLINE keys greatest_keys_with_tail(keys so_far, __global const stored_float *values, ulong count, side wanted)
{
    const ulong whole = count / KEYS_PER_VECTOR * KEYS_PER_VECTOR;
    so_far = greatest_keys(so_far, values, whole, wanted);
    for (ulong i = whole; i < count; i++)
        so_far = greater_keys(so_far, keys_of((keys)values[i], wanted));
    return so_far;
}
