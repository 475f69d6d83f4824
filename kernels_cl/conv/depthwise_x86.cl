/* Depthwise convolution for x86. With channels last, a vector holds channels and each multiply takes two taps; with
 * planar input, it holds the pixels of a row.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    VECTOR_BYTES, VNNI.
 * Assumes:    at most CONV_CPU_MAX_TAPS taps. */
#define FINISH_LANES 16
#include "conv/finish.h"
#include "conv/pixel_runs.h"
#include "conv/x86.h"
#if VNNI
#include "conv/depthwise_3x3.h"
#endif

/* A block is VECTOR_BYTES channels, in vectors of four: offsets, multipliers, then each pair of taps. */
enum {
    BLOCK_MULTIPLIERS = 4,
    BLOCK_WEIGHTS = 8,
};

typedef struct blocked_layer {
    const vector *blocks;
    const uchar *padding; /* a pixel of the input's zero point */
    int pairs;
} blocked_layer;

INLINE void add_pair(vector *sums, vector first, vector second, const vector *weights)
{
    const vector low = vpunpcklbw(first, second), high = vpunpckhbw(first, second);
    sums[0] = dot_shorts(sums[0], vpunpcklbw(low, 0), weights[0]);
    sums[1] = dot_shorts(sums[1], vpunpckhbw(low, 0), weights[1]);
    sums[2] = dot_shorts(sums[2], vpunpcklbw(high, 0), weights[2]);
    sums[3] = dot_shorts(sums[3], vpunpckhbw(high, 0), weights[3]);
}

INLINE void sum_block(vector *sums, const uchar *const *taps, long channel, const vector *block, int pairs, vector flip)
{
#pragma unroll
    for (int i = 0; i < 4; i++)
        sums[i] = block[i];
    for (int pair = 0; pair < pairs; pair++)
        add_pair(sums, load_vector(taps[2 * pair] + channel) ^ flip, load_vector(taps[2 * pair + 1] + channel) ^ flip,
                 block + BLOCK_WEIGHTS + 4 * pair);
}

/* For wide outputs, a short last block and planar output. */
static __attribute__((noinline)) void store_block(const conv_arguments *restrict a, const vector *sums,
                                                  __global const float *multipliers, int pixel, int channel,
                                                  __global uchar *restrict output)
{
    const int4 *fours = (const int4 *)sums;
    const long index = output_index(a, pixel, channel), step = output_channel_step(a);
    for (int i = 0; i < VECTOR_BYTES / 16 && channel + 16 * i < a->groups; i++) {
        const int16 ordered = (int16)(fours[i], fours[LANES / 4 + i], fours[LANES / 2 + i], fours[3 * LANES / 4 + i]);
        store_outputs(a, output, index + 16 * i * step, step, a->groups - channel - 16 * i,
                      finish(a, ordered, vload16(i, multipliers + channel)));
    }
}

/* Whole vectors are read, so a last short block needs memory behind it: the input's final pixels get a copy. */
INLINE void sum_short_block(const conv_arguments *a, const uchar *const *taps, const uchar *input_end, int channel,
                            const vector *block, int pairs, vector *sums)
{
    const vector flip = repeat_byte(a->input_flip);
    for (int i = 0; i < 4; i++)
        sums[i] = block[i];
    for (int pair = 0; pair < pairs; pair++) {
        vector values[2] = {0, 0};
        for (int i = 0; i < 2; i++) {
            const uchar *source = taps[2 * pair + i] + channel;
            if ((ulong)(input_end - source) >= VECTOR_BYTES)
                values[i] = load_vector(source);
            else
#pragma nounroll
                for (int c = 0; c < a->groups - channel; c++)
                    ((uchar *)&values[i])[c] = source[c];
        }
        add_pair(sums, values[0] ^ flip, values[1] ^ flip, block + BLOCK_WEIGHTS + 4 * pair);
    }
}

INLINE void convolve_pixels(const conv_arguments *a, const uchar *input, const blocked_layer *layer,
                            __global const float *multipliers, int pixel, int end_pixel, __global uchar *output)
{
    const int pairs = layer->pairs;
    const uchar *taps[CONV_CPU_MAX_TAPS];
    const byte_range range = byte_range_of(a);
    const bool is_direct = a->output_kind == CONV_OUTPUT_BYTES && !a->planar_output;
    taps[2 * pairs - 1] = layer->padding;
    for (place at = place_of(a, pixel); pixel < end_pixel; pixel++, advance(a, &at, 1)) {
        const window w = window_at(a, at, 0);
        for (int ky = 0, tap = 0; ky < a->y.taps; ky++)
#pragma nounroll
            for (int kx = 0; kx < a->x.taps; kx++)
                taps[tap++] = has_tap(a, w, ky, kx) ? input + tap_offset(a, w, ky, kx) : layer->padding;
        const vector *block = layer->blocks;
        uchar *target = PLAIN(output) + (long)pixel * a->groups;
        vector spilled[4];
        int channel = 0;
        for (; is_direct && channel + VECTOR_BYTES <= a->groups; channel += VECTOR_BYTES) {
            vector sums[4];
            sum_block(sums, taps, channel, block, pairs, repeat_byte(a->input_flip));
            store_vector(target + channel,
                         requantize(sums, (__global const float *)(size_t)(block + BLOCK_MULTIPLIERS), &range));
            block += BLOCK_WEIGHTS + 4 * pairs;
        }
        for (; channel < a->groups; channel += VECTOR_BYTES, block += BLOCK_WEIGHTS + 4 * pairs) {
            sum_short_block(a, taps, input + a->input_bytes, channel, block, pairs, spilled);
            store_block(a, spilled, multipliers, pixel, channel, output);
        }
    }
}

#if VNNI
static __attribute__((noinline)) void convolve_3x3(const conv_arguments *restrict a, const uchar *input,
                                                   const blocked_layer *layer, int pixel, int end_pixel,
                                                   uchar *restrict output)
{
    enum {
        BLOCK_VECTORS = BLOCK_WEIGHTS + 4 * 5,
        COLUMN_VECTORS = 4 * 3
    };
    const int blocks = round_up(a->groups, 64) / 64;
    const vector *columns = layer->blocks + (long)blocks * BLOCK_VECTORS;
    const byte_range range = byte_range_of(a);
    for (place at = place_of(a, pixel); pixel < end_pixel;) {
        const int count = min(end_pixel - pixel, a->x.output - at.x);
        for (long i = 0; i < blocks; i++)
            convolve_3x3_run(a, input, layer->padding, window_at(a, at, 64 * i), count, min(64L, a->groups - 64 * i),
                             layer->blocks + i * BLOCK_VECTORS, columns + i * COLUMN_VECTORS, &range,
                             output + (long)pixel * a->groups + 64 * i);
        advance(a, &at, count);
        pixel += count;
    }
}
#endif

static __attribute__((noinline)) void convolve_channels_last(const conv_arguments *restrict a, const uchar *input,
                                                             const packed_layer *layer, int pixel, int end_pixel,
                                                             __global uchar *restrict output)
{
    const int columns = round_up(a->groups, CONV_TERM_MULTIPLE);
    const uchar *padding = PLAIN(layer->weights) + (long)a->depth * columns * sizeof(short);
    const blocked_layer blocked = {(const vector *)(padding + columns), padding, (a->depth + 1) / 2};
#if VNNI
    if (is_common_3x3(a, layer)) {
        convolve_3x3(a, input, &blocked, pixel, end_pixel, PLAIN(output));
        return;
    }
#endif
    convolve_pixels(a, input, &blocked, layer->multipliers, pixel, end_pixel, output);
}

static __attribute__((noinline)) void convolve_plane(const conv_arguments *restrict a, const uchar *input,
                                                     const packed_layer *layer, int image, int channel,
                                                     __global uchar *restrict output)
{
    const int columns = round_up(a->groups, CONV_TERM_MULTIPLE);
    const long first = output_index(a, image * a->plane, channel), step = a->planar_output ? 1 : a->groups;
    for (int y = 0; y < a->y.output; y++) {
        for (int x = 0; x < a->x.output; x += 16) {
            const window w = window_at(a, (place){image, y, x}, channel);
            __global const short *weight = (__global const short *)layer->weights + channel;
            int16 sums = layer->offsets[channel];
            for (int ky = 0; ky < a->y.taps; ky++) {
                for (int kx = 0; kx < a->x.taps; kx++, weight += columns) {
                    const int16 values = load_any_run(a, input, tap_offset(a, w, ky, kx), a->x.stride * a->x.step);
                    const int16 padded = lanes_with_tap(a, w, ky, kx) ? values ^ a->input_flip : a->input_zero_point;
                    sums = add_wrapping(sums, padded * *weight);
                }
            }
            store_outputs(a, output, first + (y * a->x.output + x) * step, step, a->x.output - x,
                          finish(a, sums, layer->multipliers[channel]));
        }
    }
}

__kernel void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                       const conv_arguments arguments)
{
    const conv_arguments *a = &arguments;
    const packed_layer layer = open_layer(packed, round_up(a->groups, CONV_TERM_MULTIPLE));
    const long units = a->channel_step == 1 ? a->pixels : (long)(a->pixels / a->plane) * a->groups;
    const long first = units * get_group_id(0) / get_num_groups(0);
    const long end = units * (get_group_id(0) + 1) / get_num_groups(0);
    if (a->channel_step == 1)
        convolve_channels_last(a, PLAIN(input), &layer, first, end, output);
    else
        for (long plane = first; plane < end; plane++)
            convolve_plane(a, PLAIN(input), &layer, plane / a->groups, plane % a->groups, output);
}
