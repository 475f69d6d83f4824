/* Integer GEMM and convolution for any device and any problem: a work-item makes 16 channels of one pixel.
 * Defined by: reference/convolution.c, bit for bit. */
#define FINISH_LANES 16
#include "conv/finish.h"

__kernel void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                       const conv_arguments arguments)
{
    const conv_arguments *a = &arguments;
    const int pixel = get_global_id(0);
    if (pixel >= a->pixels)
        return;
    const int panels = round_up(a->group_outputs, 16) / 16;
    const int panel = get_global_id(1);
    const int group = panel / panels, column = panel % panels * 16;
    const packed_layer layer = open_layer(packed, (long)a->groups * panels * 16);
    __global const char16 *weights = (__global const char16 *)layer.weights + (long)panel * a->depth;
    const window w = window_at(a, place_of(a, pixel), group * a->group_inputs);

    int16 sums = vload16(panel, layer.offsets);
    uint row_sum = 0;
    for (int ky = 0; ky < a->y.taps; ky++) {
        for (int kx = 0; kx < a->x.taps; kx++) {
            const bool is_inside = has_tap(a, w, ky, kx);
            const long offset = tap_offset(a, w, ky, kx);
            for (int c = 0; c < a->group_inputs; c++) {
                const int value = is_inside ? input[offset + c * a->channel_step] ^ a->input_flip : a->input_zero_point;
                sums = add_wrapping(sums, value * convert_int16(*weights++));
                row_sum += value;
            }
        }
    }
    sums = remove_zero_points(sums, vload16(panel, layer.zero_points), (int)row_sum);
    store_outputs(a, output, output_index(a, pixel, group * a->group_outputs + column), output_channel_step(a),
                  a->group_outputs - column, finish(a, sums, vload16(panel, layer.multipliers)));
}
