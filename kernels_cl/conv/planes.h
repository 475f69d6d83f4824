/* Between planar bytes and channels-last ones on x86. Both ways read 16 bytes at a time, and write vectors.
 * Define STAGED_BYTES first: 1, or 2 to widen what is read to 16 bits. */
#include "conv/x86.h"

#if STAGED_BYTES == 1
typedef uchar staged_value;
#else
typedef ushort staged_value;
#endif
#define VECTOR_VALUES (VECTOR_BYTES / STAGED_BYTES)

typedef uchar input_vector __attribute__((ext_vector_type(VECTOR_VALUES)));
typedef staged_value staged_vector __attribute__((ext_vector_type(VECTOR_VALUES)));
typedef staged_vector unaligned_staged __attribute__((aligned(1), may_alias));
typedef staged_value staged_sixteen __attribute__((ext_vector_type(16)));
typedef staged_sixteen unaligned_sixteen __attribute__((aligned(1), may_alias));
typedef int4 unaligned_int4 __attribute__((aligned(1), may_alias));

#define SIXTEEN_AT(address) (*(const unaligned_int4 *)(address))

/* How far along a plane the next block most likely starts. */
#define PLANE_AHEAD 192

/* Transposes each of the 16 x 16 squares that lie side by side in the vectors. */
INLINE void transpose_bytes(vector *rows)
{
#pragma unroll
    for (int round = 0; round < 4; round++) {
        vector woven[16];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            woven[2 * i] = vpunpcklbw(rows[i], rows[i + 8]);
            woven[2 * i + 1] = vpunpckhbw(rows[i], rows[i + 8]);
        }
#pragma unroll
        for (int i = 0; i < 16; i++)
            rows[i] = woven[i];
    }
}

/* Stores the first VECTOR_VALUES bytes. */
INLINE void store_staged(staged_value *target, vector bytes)
{
#if STAGED_BYTES == 1
    store_vector((uchar *)target, bytes);
#else
    *(unaligned_staged *)target = __builtin_convertvector(__builtin_astype(bytes.lo, input_vector), staged_vector);
#endif
}

INLINE void store_sixteen(staged_value *target, int4 bytes)
{
    *(unaligned_sixteen *)target = __builtin_convertvector(as_uchar16(bytes), staged_sixteen);
}

INLINE int4 sixteen_of(vector bytes, const int index)
{
#if VECTOR_BYTES == 64
    return index == 0 ? bytes.s0123 : index == 1 ? bytes.s4567 : index == 2 ? bytes.s89ab : bytes.scdef;
#else
    return index == 0 ? bytes.lo : bytes.hi;
#endif
}

/* Planes of the input, whose memory ends at `end`. */
typedef struct planes {
    const uchar *first, *end;
    long step;
    int channels;
    uchar flip;
} planes;

/* Loads 16 bytes of each of VECTOR_BYTES lines, and transposes them. Lines from `count` on are not read, if that is a
 * multiple of 16. */
INLINE void load_transposed(const uchar *line, long step, int count, vector *rows)
{
    const long second = count > 16 ? 16 * step : 0;
#if VECTOR_BYTES == 64
    const long third = count > 32 ? 32 * step : 0, fourth = count > 48 ? 48 * step : 0;
#endif
#pragma unroll
    for (int i = 0; i < 16; i++, line += step)
#if VECTOR_BYTES == 64
        rows[i] =
            (vector)(SIXTEEN_AT(line), SIXTEEN_AT(line + second), SIXTEEN_AT(line + third), SIXTEEN_AT(line + fourth));
#else
        rows[i] = (vector)(SIXTEEN_AT(line), SIXTEEN_AT(line + second));
#endif
    transpose_bytes(rows);
}

/* The three colours of a picture, side by side. */
INLINE void interleave_three(const planes *from, long count, staged_value *target)
{
    const vector flip = repeat_byte(from->flip);
    const vector packing = repeat_sixteen((int4)(0x04020100, 0x09080605, 0x0E0D0C0A, 0));
    for (long pixel = 0; pixel < count; pixel += VECTOR_BYTES) {
        const uchar *source = from->first + pixel;
        const vector red = load_before(source, from->end), green = load_before(source + from->step, from->end);
        const vector blue = load_before(source + 2 * from->step, from->end);
        vector fours[4];
        interleave_four(red, green, blue, blue, fours);
#pragma unroll
        for (int i = 0; i < VECTOR_BYTES / 4; i++)
            if (pixel + 4 * i < count)
                store_sixteen(target + 3 * (pixel + 4 * i), sixteen_of(vpshufb(fours[i % 4], packing) ^ flip, i / 4));
    }
}

/* Writes `count` pixels, `pixel_step` values apart, and up to VECTOR_BYTES values past the last. The last channels may
 * run into the next pixel, so they go first. */
static __attribute__((noinline)) void planes_to_pixels(const planes *restrict from, long count,
                                                       staged_value *restrict target, long pixel_step)
{
    if (from->channels == 3 && pixel_step == 3) {
        interleave_three(from, count, target);
        return;
    }
    const vector flip = repeat_byte(from->flip);
    for (int channel = (from->channels - 1) & -VECTOR_BYTES; channel >= 0; channel -= VECTOR_BYTES) {
        const int channels = min(from->channels - channel, VECTOR_BYTES);
        for (long pixel = 0; pixel < count; pixel += 16) {
            const uchar *source = from->first + channel * from->step + pixel;
            long step = from->step;
            int4 safe[VECTOR_BYTES];
            if (source + (round_up(channels, 16) - 1) * step + 16 > from->end) {
#pragma nounroll
                for (int i = 0; i < channels; i++)
                    safe[i] = load_before(source + i * step, from->end).s0123;
                source = (const uchar *)safe;
                step = sizeof safe[0];
            }
            vector rows[16];
            load_transposed(source, step, channels, rows);
            source += PLANE_AHEAD + pixel / 16 % 4 * 16 * step;
            staged_value *next = target + pixel * pixel_step + channel;
#pragma unroll
            for (int i = 0; i < 16; i++, next += pixel_step, source += step) {
                const vector bytes = rows[i] ^ flip;
                if (pixel + i < count) {
                    store_staged(next, bytes);
                    if (STAGED_BYTES == 2)
                        store_staged(next + VECTOR_VALUES, (vector)(bytes.hi, bytes.hi));
                    __builtin_prefetch(source, 0, 2);
                }
            }
        }
    }
}

/* The pixels are VECTOR_BYTES apart, and up to 15 past the last are read too. */
static __attribute__((noinline)) void pixels_to_planes(const uchar *restrict source, int count, int channels,
                                                       uchar *restrict target, long plane)
{
    for (int channel = 0; channel < channels; channel += 16) {
        for (int pixel = 0; pixel < count; pixel += VECTOR_BYTES) {
            vector rows[16];
            load_transposed(source + pixel * VECTOR_BYTES + channel, VECTOR_BYTES, count - pixel, rows);
            uchar *next = target + channel * plane + pixel;
#pragma unroll
            for (int i = 0; i < 16; i++, next += plane) {
                if (channel + i < channels) {
                    store_first(next, rows[i], count - pixel);
                    __builtin_prefetch(next + PLANE_AHEAD, 1, 2);
                }
            }
        }
    }
}
