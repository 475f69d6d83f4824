/* A block of the float im2col matrix, for CLBlast to multiply: [group][pixel][depth + 1], the last column being the
 * ones that take the bias. A work-item copies the taps of one channel of one pixel.
 * Defined by: reference/convolution.c, bit for bit. */
#include "conv/geometry.h"

__kernel void gather(__global const uint *input, __global uint *patches, const patch_arguments arguments)
{
    const conv_arguments *a = &arguments.conv;
    const int channels = a->groups * a->group_inputs;
    const long item = get_global_id(0);
    if (item >= channels * arguments.rows)
        return;
    const int channel = item % channels, row = item / channels;
    const int group = channel / a->group_inputs, within = channel % a->group_inputs;
    const window w = window_at(a, place_of(a, arguments.first_pixel + row), channel);
    __global uint *target = patches + (group * arguments.rows + row) * (a->depth + 1) + within * a->y.taps * a->x.taps;
    for (int ky = 0; ky < a->y.taps; ky++)
        for (int kx = 0; kx < a->x.taps; kx++)
            *target++ = has_tap(a, w, ky, kx) ? input[tap_offset(a, w, ky, kx)] : 0;
    if (within == a->group_inputs - 1)
        *target = as_uint(1.0f);
}
