/* The commonest depthwise layer with VNNI: 3 x 3, byte output and no weight zero points.
 * One multiply takes a column of three taps, and a column is interleaved once for all the pixels that use it. */
#include "conv/x86.h"

typedef struct column {
    vector quarters[4];
} column;

/* Three rows of pixels, at one block of channels: staged, or in the input. A row in the padding has a step of 0. */
typedef struct band {
    const uchar *rows[3];
    long steps[3];
    ulong mask; /* of the channels that may be read */
    vector flip, padding;
    uint width;
} band;

INLINE band staged_band(const vector *top, long row_step)
{
    return (band){{(const uchar *)top, (const uchar *)(top + row_step), (const uchar *)(top + 2 * row_step)},
                  {VECTOR_BYTES, VECTOR_BYTES, VECTOR_BYTES},
                  ~0UL,
                  0,
                  0,
                  UINT_MAX};
}

/* `padding` is a pixel of the input's zero point. */
INLINE band input_band(const conv_arguments *a, const uchar *input, const vector *padding, window w, int channels)
{
    band b = {.mask = ~0UL >> (64 - channels),
              .flip = repeat_byte(a->input_flip),
              .padding = repeat_byte(a->input_zero_point),
              .width = a->x.input};
#pragma unroll
    for (int ky = 0; ky < 3; ky++) {
        b.rows[ky] = has_row(a, w, ky) ? input + tap_offset(a, w, ky, 0) - w.x * a->x.step : (const uchar *)padding;
        b.steps[ky] = has_row(a, w, ky) ? a->x.step : 0;
    }
    return b;
}

INLINE vector load_tap(const band *b, int row, int x)
{
    const byte_vector *source = (const byte_vector *)(b->rows[row] + x * b->steps[row]);
    const byte_vector none = __builtin_astype((vector)0, byte_vector);
    return __builtin_astype(__builtin_ia32_loaddquqi512_mask(source, none, b->mask), vector) ^ b->flip;
}

/* The fourth byte of each lane has a weight of zero. */
INLINE column load_column(const band *b, int x)
{
    column result = {{b->padding, b->padding, b->padding, b->padding}};
    if (b->width == UINT_MAX || (uint)x < b->width) {
        const vector bottom = load_tap(b, 2, x);
        interleave_four(load_tap(b, 0, x), load_tap(b, 1, x), bottom, bottom, result.quarters);
    }
    return result;
}

/* `count` pixels of one output row, whose first window starts at x. `terms` is four vectors of offsets and four of
 * multipliers, and `weights` is four for each column. */
INLINE void convolve_3x3_run(band b, int x, const int stride, int count, int channels, const vector *restrict terms,
                             const vector *restrict weights, const byte_range *range, uchar *restrict target,
                             long pixel_bytes)
{
    column left = load_column(&b, x), middle;
    if (stride == 1)
        middle = load_column(&b, x + 1);
    for (; count > 0; count--, x += stride, target += pixel_bytes) {
        if (stride == 2)
            middle = load_column(&b, x + 1);
        const column right = load_column(&b, x + 2);
        vector sums[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            sums[i] = dot_bytes(dot_bytes(terms[i], left.quarters[i], weights[i]), middle.quarters[i], weights[4 + i]);
            sums[i] = dot_bytes(sums[i], right.quarters[i], weights[8 + i]);
        }
        store_first(target, requantize(sums, 4, (__global const float *)(size_t)(terms + 4), range), channels);
        left = stride == 1 ? middle : right;
        middle = right;
    }
}
