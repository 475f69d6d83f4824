/* Depthwise convolution for GPUs, and any other device: a work-item makes 16 channels of one pixel. Neighbouring
 * work-items read neighbouring memory in either channel order.
 * Defined by: reference/convolution.c, bit for bit. */
#define FINISH_LANES 4
#include "conv/finish.h"

INLINE uchar4 load_four(const conv_arguments *a, __global const uchar *first, int channel, int count)
{
    const int last = count - 1;
    return (uchar4)(first[min(channel, last) * a->channel_step], first[min(channel + 1, last) * a->channel_step],
                    first[min(channel + 2, last) * a->channel_step], first[min(channel + 3, last) * a->channel_step]);
}

/* Lanes past `count` repeat the last channel. */
INLINE uchar16 load_channels(const conv_arguments *a, __global const uchar *first, int count)
{
    if (a->has_aligned_runs)
        return *(__global const uchar16 *)first;
    return (uchar16)(load_four(a, first, 0, count), load_four(a, first, 4, count), load_four(a, first, 8, count),
                     load_four(a, first, 12, count));
}

__kernel void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                       const conv_arguments arguments)
{
    const conv_arguments *a = &arguments;
    const int runs = round_up(a->groups, 16) / 16;
    const long item = get_global_id(0);
    if (item >= (long)runs * a->pixels)
        return;
    const int pixel = a->channel_step == 1 ? item / runs : item % a->pixels;
    const int channel = 16 * (a->channel_step == 1 ? item % runs : item / a->pixels);
    const int columns = round_up(a->groups, CONV_TERM_MULTIPLE);
    const packed_layer layer = open_layer(packed, columns);
    __global const short16 *weights = (__global const short16 *)layer.weights + channel / 16;
    const window w = window_at(a, place_of(a, pixel), channel);

    int16 sums = vload16(0, layer.offsets + channel);
    for (int ky = 0; ky < a->y.taps; ky++) {
        for (int kx = 0; kx < a->x.taps; kx++, weights += columns / 16) {
            uchar16 values = (uchar)a->input_zero_point;
            if (has_tap(a, w, ky, kx))
                values = load_channels(a, input + tap_offset(a, w, ky, kx), a->groups - channel) ^ (uchar)a->input_flip;
            sums = as_int16(as_uint16(sums) + as_uint16(convert_int16(values) * convert_int16(*weights)));
        }
    }
    const int4 quarters[4] = {sums.s0123, sums.s4567, sums.s89ab, sums.scdef};
    const long index = output_index(a, pixel, channel), step = output_channel_step(a);
#pragma unroll
    for (int i = 0; i < 4; i++)
        store_outputs(a, output, index + 4 * i * step, step, a->groups - channel - 4 * i,
                      finish(a, quarters[i], vload4(i, layer.multipliers + channel)));
}
