/* Reading planar input on a CPU, 16 neighbouring output pixels at a time. */
#include "conv/geometry.h"

typedef uchar16 unaligned_uchar16 __attribute__((aligned(1)));
typedef ushort16 unaligned_ushort16 __attribute__((aligned(1)));

#define LANE_NUMBERS ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))

/* -1 in the lanes whose tap is inside the image. `w` is the first pixel's window. */
INLINE int16 lanes_with_tap(const conv_arguments *a, window w, int ky, int kx)
{
    const uint16 x = as_uint16(LANE_NUMBERS) * (uint)a->x.stride + (uint)(w.x + kx * a->x.dilation);
    return x < (uint)(has_row(a, w, ky) ? a->x.input : 0);
}

/* Whether load_run() may take every start from `first` to `last`. */
INLINE bool can_load_runs(const conv_arguments *a, long first, long last, long step)
{
    return (step == 1 || step == 2) && first >= 0 && last + 16 * step <= a->input_bytes;
}

INLINE int16 load_run(const uchar *source, long step)
{
    if (step == 1)
        return __builtin_convertvector(*(const unaligned_uchar16 *)source, int16);
    return __builtin_convertvector(*(const unaligned_ushort16 *)source, int16) & 0xFF;
}

/* The same for any step and start. Lanes outside the input's memory are zero. */
static __attribute__((noinline)) void load_run_slowly(const uchar *input, long bytes, long first, long step, int *lanes)
{
#pragma nounroll
    for (int lane = 0; lane < 16; lane++) {
        const ulong at = first + lane * step;
        lanes[lane] = at < (ulong)bytes ? input[at] : 0;
    }
}

INLINE int16 load_any_run(const conv_arguments *a, const uchar *input, long first, long step)
{
    if (can_load_runs(a, first, first, step))
        return load_run(input + first, step);
    int16 lanes;
    load_run_slowly(input, a->input_bytes, first, step, (int *)&lanes);
    return lanes;
}
