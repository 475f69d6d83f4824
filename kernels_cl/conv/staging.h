/* Copying the input under a rectangle of outputs to a CPU's cache: channels last, unsigned, and with its padding. Every
 * window there has the same shape, whatever the input's layout, so the kernels need no test of a border.
 * Define STAGED_BYTES first. */
#include "conv/planes.h"

/* Staging writes whole vectors, so it may go this far past a rectangle. */
#define STAGING_SLACK 128

/* Along an axis, tap j of output i is staged at i * stride + j * pitch. The pitch is the dilation, unless that would
 * leave gaps that no output reads; then each tap has a run of its own. */
typedef struct staging {
    int channels;
    int y_pitch, x_pitch;
    long pixel_values, row_values;
} staging;

INLINE long run_length(const conv_axis *axis, int outputs)
{
    return (outputs - 1L) * axis->stride + 1;
}

INLINE int pitch_for(const conv_axis *axis, int outputs)
{
    return min((long)axis->dilation, run_length(axis, outputs));
}

INLINE long staged_length(const conv_axis *axis, int pitch, int outputs)
{
    return (axis->taps - 1L) * pitch + run_length(axis, outputs);
}

/* For rectangles of up to `height` x `width` outputs. */
INLINE staging staging_for(const conv_arguments *a, int height, int width, int pixel_values)
{
    const int x_pitch = pitch_for(&a->x, width);
    return (staging){pixel_values, pitch_for(&a->y, height), x_pitch, pixel_values,
                     staged_length(&a->x, x_pitch, width) * pixel_values};
}

INLINE bool fits(const conv_arguments *a, int height, int width, int pixel_values, long most_values)
{
    const long across = staged_length(&a->x, pitch_for(&a->x, width), width);
    const long down = staged_length(&a->y, pitch_for(&a->y, height), height);
    return across <= most_values && down <= most_values && across * down * pixel_values <= most_values;
}

/* Copies `runs` runs of `count` values. */
INLINE void copy_runs(const conv_arguments *a, const uchar *source, const uchar *end, long runs, long count,
                      staged_value *target, long target_step)
{
    const vector flip = repeat_byte(a->input_flip);
    const long source_step = a->x.step;
    const bool is_safe = source + (runs - 1) * source_step + count + VECTOR_BYTES <= end;
    if (is_safe && count <= VECTOR_VALUES) {
#pragma unroll 4
        for (; runs > 0; runs--, source += source_step, target += target_step)
            store_staged(target, load_vector(source) ^ flip);
    }
#pragma nounroll
    for (; runs > 0; runs--, source += source_step, target += target_step)
#pragma nounroll
        for (long i = 0; i < count; i += VECTOR_VALUES)
            store_staged(target + i, load_before(source + i, end) ^ flip);
}

INLINE void fill_values(staged_value *target, staged_value value, long count)
{
#pragma nounroll
    for (long i = 0; i < count; i += VECTOR_VALUES)
        *(unaligned_staged *)(target + i) = (staged_vector)value;
}

/* Neighbouring pixels, all inside the image. */
INLINE void copy_pixels(const conv_arguments *a, const staging *s, const uchar *input, long offset, long count,
                        staged_value *target)
{
    const uchar *source = input + offset, *end = input + a->input_bytes;
    const bool has_adjacent_channels = a->channel_step == 1 || s->channels == 1;
    if (has_adjacent_channels && a->x.step == s->pixel_values) {
        copy_runs(a, source, end, 1, count * s->pixel_values, target, 0);
    } else if (a->channel_step != 1 && a->x.step <= 1 && (a->x.step == 1 || count == 1)) {
        const planes from = {source, end, a->channel_step, s->channels, a->input_flip};
        planes_to_pixels(&from, count, target, s->pixel_values);
    } else if (has_adjacent_channels) {
        copy_runs(a, source, end, count, s->channels, target, s->pixel_values);
    } else {
        for (; count > 0; count--, source += a->x.step, target += s->pixel_values)
#pragma nounroll
            for (int c = 0; c < s->channels; c++)
                target[c] = source[c * a->channel_step] ^ a->input_flip;
    }
}

/* `count` pixels of input row y from x on. `origin` is the offset of the image's first pixel. */
INLINE void stage_run(const conv_arguments *a, const staging *s, const uchar *input, long origin, long y, long x,
                      long count, staged_value *target)
{
    const long first = LIMITED(-x, 0, count);
    const long end = (ulong)y < (ulong)a->y.input ? LIMITED(a->x.input - x, first, count) : first;
    fill_values(target, a->input_zero_point, first * s->pixel_values);
    if (first < end)
        copy_pixels(a, s, input, origin + y * a->y.step + (x + first) * a->x.step, end - first,
                    target + first * s->pixel_values);
    fill_values(target + end * s->pixel_values, a->input_zero_point, (count - end) * s->pixel_values);
}

/* The input of `height` x `width` outputs, of which the first is at `corner`. Rows that the stride skips are left out.
 */
static __attribute__((noinline)) void stage(const conv_arguments *restrict a, const staging *restrict s,
                                            const uchar *input, place corner, int first_channel, int height, int width,
                                            staged_value *restrict target)
{
    const long origin = corner.image * a->image_step + first_channel * a->channel_step;
    const long top = (long)corner.y * a->y.stride - a->y.pad, left = (long)corner.x * a->x.stride - a->x.pad;
    const bool is_dense_down = s->y_pitch == a->y.dilation, is_dense_across = s->x_pitch == a->x.dilation;
    const long rows = is_dense_down ? staged_length(&a->y, s->y_pitch, height) : run_length(&a->y, height);
    const long count = is_dense_across ? staged_length(&a->x, s->x_pitch, width) : run_length(&a->x, width);
    const long reach = is_dense_down ? staged_length(&a->y, s->y_pitch, 1) : 1;
    for (long ky = 0; ky < (is_dense_down ? 1 : a->y.taps); ky++) {
        for (long row = 0, phase = 0; row < rows; row++, phase = phase + 1 == a->y.stride ? 0 : phase + 1) {
            staged_value *line = target + (ky * s->y_pitch + row) * s->row_values;
            for (long kx = 0; phase < reach && kx < (is_dense_across ? 1 : a->x.taps); kx++)
                stage_run(a, s, input, origin, top + ky * a->y.dilation + row, left + kx * a->x.dilation, count,
                          line + kx * s->x_pitch * s->pixel_values);
        }
    }
}
