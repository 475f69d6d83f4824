/* Depthwise convolution for x86. A unit of work is a rectangle of outputs in one block of channels, whose input is
 * staged as a vector for each pixel. Each multiply takes two taps, or four where VNNI can take the weights as bytes.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    VECTOR_BYTES, VNNI.
 * Assumes:    at most CONV_CPU_MAX_TAPS taps. */
#define FINISH_LANES 16
#define STAGED_BYTES 1
#include "conv/finish.h"
#include "conv/staging.h"
#if VNNI
#include "conv/depthwise_3x3.h"
#endif

/* A block is VECTOR_BYTES channels, in vectors of four: offsets, multipliers, then each pair of taps. */
enum {
    BLOCK_MULTIPLIERS = 4,
    BLOCK_WEIGHTS = 8,
    STAGED_PIXELS = CONV_CPU_MAX_TAPS,
    CACHED_PIXELS = (32 << 10) / VECTOR_BYTES, /* that leave room in the first cache */
    WIDEST = 64,
};

typedef struct unit {
    place corner;
    int height, width;
    int first_channel, channels;
    const vector *staged;
    long row_step; /* in `staged`, between output rows */
    uchar *bytes;  /* where byte outputs go */
    long pixel_bytes, row_bytes;
} unit;

INLINE void add_pair(vector *sums, vector first, vector second, const vector *weights)
{
    const vector low = vpunpcklbw(first, second), high = vpunpckhbw(first, second);
    sums[0] = dot_shorts(sums[0], vpunpcklbw(low, 0), weights[0]);
    sums[1] = dot_shorts(sums[1], vpunpckhbw(low, 0), weights[1]);
    sums[2] = dot_shorts(sums[2], vpunpcklbw(high, 0), weights[2]);
    sums[3] = dot_shorts(sums[3], vpunpckhbw(high, 0), weights[3]);
}

/* `taps` has the place of each in a staged window, and a few more. `bytes` is the weights as bytes, or null. */
INLINE void sum_window(vector *sums, const vector *window, const int *taps, int depth, const vector *block,
                       const vector *bytes)
{
#pragma unroll
    for (int i = 0; i < 4; i++)
        sums[i] = block[i];
#if VNNI
    if (bytes) {
#pragma nounroll
        for (long tap = 0; tap < depth; tap += 4) {
            vector words[4];
            interleave_four(window[taps[tap]], window[taps[tap + 1]], window[taps[tap + 2]], window[taps[tap + 3]],
                            words);
#pragma unroll
            for (int i = 0; i < 4; i++)
                sums[i] = dot_bytes(sums[i], words[i], bytes[tap + i]);
        }
        return;
    }
#endif
#pragma nounroll
    for (long tap = 0; tap < depth; tap += 2)
        add_pair(sums, window[taps[tap]], window[taps[tap + 1]], block + BLOCK_WEIGHTS + 2 * tap);
}

INLINE int pixel_at(const conv_arguments *a, const unit *u, int y, int x)
{
    return u->corner.image * a->plane + (u->corner.y + y) * a->x.output + u->corner.x + x;
}

/* For outputs of 32 bits. */
static __attribute__((noinline)) void store_wide(const conv_arguments *restrict a, const vector *sums,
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

static __attribute__((noinline)) void convolve_unit(const conv_arguments *restrict a, const unit *restrict u,
                                                    const int *restrict taps, const vector *restrict block,
                                                    const vector *restrict bytes, __global const float *multipliers,
                                                    __global uchar *output)
{
    const byte_range range = byte_range_of(a);
    for (int y = 0; y < u->height; y++) {
        const vector *window = u->staged + y * u->row_step;
        uchar *target = u->bytes + y * u->row_bytes;
        for (int x = 0; x < u->width; x++, window += a->x.stride, target += u->pixel_bytes) {
            vector sums[4];
            sum_window(sums, window, taps, a->depth, block, bytes);
            if (a->output_kind == CONV_OUTPUT_BYTES) {
                __global const float *own = (__global const float *)(size_t)(block + BLOCK_MULTIPLIERS);
                store_first(target, requantize(sums, 4, own, &range), u->channels);
            } else {
                const vector spilled[4] = {sums[0], sums[1], sums[2], sums[3]};
                store_wide(a, spilled, multipliers, pixel_at(a, u, y, x), u->first_channel, output);
            }
        }
    }
}

#if VNNI
/* `input` is null if the unit is staged. */
static __attribute__((noinline)) void convolve_3x3(const conv_arguments *restrict a, const unit *restrict u,
                                                   const uchar *input, long tap_step, const vector *restrict terms,
                                                   const vector *restrict columns)
{
    const byte_range range = byte_range_of(a);
    const vector padding = repeat_byte(a->input_zero_point ^ a->input_flip);
    for (int y = 0; y < u->height; y++) {
        uchar *target = u->bytes + y * u->row_bytes;
        const band staged = staged_band(u->staged + y * u->row_step, tap_step);
        if (input) {
            const window w = window_at(a, (place){u->corner.image, u->corner.y + y, u->corner.x}, u->first_channel);
            convolve_3x3_run(input_band(a, input, &padding, w, u->channels), w.x, 2, u->width, u->channels, terms,
                             columns, &range, target, u->pixel_bytes);
        } else if (a->x.stride == 1) {
            convolve_3x3_run(staged, 0, 1, u->width, u->channels, terms, columns, &range, target, u->pixel_bytes);
        } else {
            convolve_3x3_run(staged, 0, 2, u->width, u->channels, terms, columns, &range, target, u->pixel_bytes);
        }
    }
}
#endif

/* Whole rows follow one another in a plane, so they go at once. */
INLINE void store_planar_bytes(const conv_arguments *a, const unit *u, uchar *output)
{
    const int together = u->width == a->x.output ? u->height : 1;
    for (int y = 0; y < u->height; y += together)
        pixels_to_planes(u->bytes + y * u->row_bytes, together * u->width, u->channels,
                         output + output_index(a, pixel_at(a, u, y, 0), u->first_channel), a->plane);
}

INLINE int parts_of(int count, int size)
{
    return (count + size - 1) / size;
}

/* The largest rectangle that can be staged, as (width, height), and that still leaves a unit for each work-item. */
INLINE int2 unit_size(const conv_arguments *a, long planes)
{
    int width = parts_of(a->x.output, parts_of(a->x.output, WIDEST));
    while (!fits(a, 1, width, 1, STAGED_PIXELS))
        width = (width + 1) / 2;
    int height = min(a->y.output, STAGED_PIXELS / width);
    while (!fits(a, height, width, 1, height > 4 ? CACHED_PIXELS : STAGED_PIXELS))
        height--;
    const long across = planes * parts_of(a->x.output, width);
    const int down = max(parts_of(a->y.output, height), (int)(get_num_groups(0) / across));
    return (int2)(width, parts_of(a->y.output, down));
}

__kernel void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                       const conv_arguments arguments)
{
    const conv_arguments *a = &arguments;
    vector staged[STAGED_PIXELS + STAGING_SLACK / VECTOR_BYTES], results[STAGED_PIXELS + 16];
    int taps[CONV_CPU_MAX_TAPS + 3];
    const int columns = round_up(a->groups, CONV_TERM_MULTIPLE), blocks = parts_of(a->groups, VECTOR_BYTES);
    const packed_layer layer = open_layer(packed, columns);
    const vector *first_block = (const vector *)(PLAIN(layer.weights) + (long)a->depth * columns * sizeof(short));
    const long block_vectors = BLOCK_WEIGHTS + 4 * parts_of(a->depth, 2);

    const int images = a->pixels / a->plane;
    const int2 size = unit_size(a, (long)images * blocks);
    const int across = parts_of(a->x.output, size.x), down = parts_of(a->y.output, size.y);
    staging layout = staging_for(a, size.y, size.x, VECTOR_BYTES);
    const int row_pixels = layout.row_values / VECTOR_BYTES;
    for (int tap = 0; tap < a->depth; tap++)
        taps[tap] = tap / a->x.taps * layout.y_pitch * row_pixels + tap % a->x.taps * layout.x_pitch;
    taps[a->depth] = taps[a->depth + 1] = taps[a->depth + 2] = 0;
    const bool has_columns = a->y.taps == 3 && a->x.taps == 3;
    const bool is_common = VNNI && has_columns && a->x.dilation == 1 && a->x.stride <= 2 && !layer.has_zero_points &&
                           a->output_kind == CONV_OUTPUT_BYTES;
    /* With a stride, a pixel is used too seldom to pay for staging it. */
    const bool reads_in_place = is_common && a->x.stride == 2 && a->channel_step == 1;

    /* Neighbouring units are neighbours in the input. */
    const long rectangles = (long)images * down * across, units = rectangles * blocks;
    const long end = units * (get_group_id(0) + 1) / get_num_groups(0);
    for (long index = units * get_group_id(0) / get_num_groups(0); index < end; index++) {
        const long block = a->channel_step == 1 ? index % blocks : index / (down * across) % blocks;
        const int within = (a->channel_step == 1 ? index / blocks : index) % (down * across);
        unit u = {{index / ((long)blocks * down * across), within / across * size.y, within % across * size.x}};
        u.height = min(size.y, a->y.output - u.corner.y);
        u.width = min(size.x, a->x.output - u.corner.x);
        u.first_channel = block * VECTOR_BYTES;
        u.channels = layout.channels = min(VECTOR_BYTES, a->groups - u.first_channel);
        u.staged = staged;
        u.row_step = (long)a->y.stride * row_pixels;
        u.bytes = a->planar_output ? (uchar *)results
                                   : PLAIN(output) + output_index(a, pixel_at(a, &u, 0, 0), u.first_channel);
        u.pixel_bytes = a->planar_output ? VECTOR_BYTES : a->groups;
        u.row_bytes = u.pixel_bytes * (a->planar_output ? u.width : a->x.output);

        const vector *terms = first_block + block * block_vectors;
        const vector *bytes = first_block + blocks * block_vectors + block * round_up(a->depth, 4);
        if (!reads_in_place)
            stage(a, &layout, PLAIN(input), u.corner, u.first_channel, u.height, u.width, (uchar *)staged);
#if VNNI
        if (is_common)
            convolve_3x3(a, &u, reads_in_place ? PLAIN(input) : 0, taps[3], terms, bytes);
#endif
        if (!is_common)
            convolve_unit(a, &u, taps, terms, has_columns || layer.has_zero_points ? 0 : bytes, layer.multipliers,
                          output);
        if (a->planar_output && a->output_kind == CONV_OUTPUT_BYTES)
            store_planar_bytes(a, &u, PLAIN(output));
    }
}
