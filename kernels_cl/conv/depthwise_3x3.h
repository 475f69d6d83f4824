/* The commonest depthwise layer with VNNI: 3 x 3, channels last, byte output and no weight zero points.
 * One multiply takes a column of three taps, and a column is interleaved once for all the pixels that use it. */
#include "conv/x86.h"

typedef char byte_vector __attribute__((vector_size(64)));

typedef struct column {
    vector quarters[4];
} column;

/* Three rows of the input, at one block of channels. A row in the padding has a step of 0. */
typedef struct band {
    const uchar *rows[3];
    long steps[3];
    ulong mask; /* of the real channels */
    vector flip, padding;
    uint width;
} band;

INLINE vector load_tap(const band *b, int row, int x)
{
    const byte_vector *source = (const byte_vector *)(b->rows[row] + x * b->steps[row]);
    return __builtin_astype(__builtin_ia32_loaddquqi512_mask(source, __builtin_astype((vector)0, byte_vector), b->mask),
                            vector) ^
           b->flip;
}

/* The fourth byte of each lane has a weight of zero. */
INLINE column load_column(const band *b, int x)
{
    if ((uint)x >= b->width)
        return (column){{b->padding, b->padding, b->padding, b->padding}};
    const vector top = load_tap(b, 0, x), middle = load_tap(b, 1, x), bottom = load_tap(b, 2, x);
    const vector low = vpunpcklbw(top, middle), high = vpunpckhbw(top, middle);
    const vector low_bottom = vpunpcklbw(bottom, bottom), high_bottom = vpunpckhbw(bottom, bottom);
    return (column){{vpunpcklwd(low, low_bottom), vpunpckhwd(low, low_bottom), vpunpcklwd(high, high_bottom),
                     vpunpckhwd(high, high_bottom)}};
}

INLINE bool is_common_3x3(const conv_arguments *a, const packed_layer *layer)
{
    return a->y.taps == 3 && a->x.taps == 3 && a->x.dilation == 1 && a->x.stride <= 2 && !layer->has_zero_points &&
           a->output_kind == CONV_OUTPUT_BYTES && !a->planar_output;
}

/* `count` pixels of one output row, starting at the window `w`, in one block. `terms` is four vectors of offsets and
 * four of multipliers, and `weights` is four for each column. */
INLINE void convolve_3x3_run(const conv_arguments *a, const uchar *input, const uchar *padding, window w, int count,
                             int channels, const vector *terms, const vector *weights, const byte_range *range,
                             uchar *target)
{
    band b = {.mask = ~0UL >> (64 - channels),
              .flip = repeat_byte(a->input_flip),
              .padding = repeat_byte(a->input_zero_point),
              .width = a->x.input};
#pragma unroll
    for (int ky = 0; ky < 3; ky++) {
        b.rows[ky] = has_row(a, w, ky) ? input + tap_offset(a, w, ky, 0) - w.x * a->x.step : padding;
        b.steps[ky] = has_row(a, w, ky) ? a->x.step : 0;
    }
    const int stride = a->x.stride, pixel_bytes = a->groups;
    column left = load_column(&b, w.x), middle = load_column(&b, w.x + 1);
    for (int x = w.x + 2; count > 0; count--, x += stride, target += pixel_bytes) {
        const column right = load_column(&b, x);
        vector sums[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            sums[i] = dot_bytes(dot_bytes(terms[i], left.quarters[i], weights[i]), middle.quarters[i], weights[4 + i]);
            sums[i] = dot_bytes(sums[i], right.quarters[i], weights[8 + i]);
        }
        const vector bytes = requantize(sums, (__global const float *)(size_t)(terms + 4), range);
        __builtin_ia32_storedquqi512_mask((byte_vector *)target, __builtin_astype(bytes, byte_vector), b.mask);
        if (stride == 1) {
            left = middle;
            middle = right;
        } else {
            left = right;
            middle = load_column(&b, x + 1);
        }
    }
}
