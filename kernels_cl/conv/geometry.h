/* Where a pixel's inputs, terms and outputs are. */
#include "common/inlining.h"
#include "conv/arguments.h"

/* A pixel of the output. */
typedef struct place {
    int image, y, x;
} place;

INLINE place place_of(const conv_arguments *a, int pixel)
{
    const int image = pixel / a->plane;
    const int within = pixel - image * a->plane;
    const int y = within / a->x.output;
    return (place){image, y, within - y * a->x.output};
}

/* Moves right by `count`, which goes no further than the row's end. */
INLINE void advance(const conv_arguments *a, place *at, int count)
{
    at->x += count;
    if (at->x < a->x.output)
        return;
    at->x = 0;
    if (++at->y < a->y.output)
        return;
    at->y = 0;
    at->image++;
}

/* The input under a kernel's first tap, which may be in the padding. */
typedef struct window {
    long offset;
    int y, x;
} window;

INLINE window window_at(const conv_arguments *a, place at, int first_channel)
{
    const int y = at.y * a->y.stride - a->y.pad;
    const int x = at.x * a->x.stride - a->x.pad;
    return (window){at.image * a->image_step + first_channel * a->channel_step + y * a->y.step + x * a->x.step, y, x};
}

INLINE bool has_row(const conv_arguments *a, window w, int ky)
{
    return (uint)(w.y + ky * a->y.dilation) < (uint)a->y.input;
}

INLINE bool has_tap(const conv_arguments *a, window w, int ky, int kx)
{
    return has_row(a, w, ky) && (uint)(w.x + kx * a->x.dilation) < (uint)a->x.input;
}

INLINE long tap_offset(const conv_arguments *a, window w, int ky, int kx)
{
    return w.offset + ky * a->y.dilation * a->y.step + kx * a->x.dilation * a->x.step;
}

INLINE long output_index(const conv_arguments *a, int pixel, int channel)
{
    const long channels = a->groups * a->group_outputs;
    if (!a->planar_output)
        return pixel * channels + channel;
    const int image = pixel / a->plane;
    return (image * channels + channel) * a->plane + (pixel - image * a->plane);
}

INLINE long output_channel_step(const conv_arguments *a)
{
    return a->planar_output ? a->plane : 1;
}

INLINE int round_up(int count, int multiple)
{
    return (count + multiple - 1) / multiple * multiple;
}

/* A packed layer, as host/ops/convolution/packing.h describes it. */
typedef struct packed_layer {
    bool has_zero_points;
    __global const int *offsets;
    __global const int *zero_points;
    __global const float *multipliers;
    __global const char *weights;
} packed_layer;

INLINE packed_layer open_layer(__global const int *packed, long columns)
{
    __global const int *terms = packed + CONV_HEADER_BYTES / sizeof(int);
    return (packed_layer){packed[0] != 0, terms, terms + columns, (__global const float *)(terms + 2 * columns),
                          (__global const char *)(terms + 3 * columns)};
}
