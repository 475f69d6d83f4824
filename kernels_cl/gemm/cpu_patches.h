/* A block of the im2col matrix on a CPU. Values are unsigned: bytes with VNNI, 16 bits without.
 * A word is the four bytes that one multiply instruction takes from a patch. A patch has a segment of whole words for
 * each row of the kernel, so one that needs no padding or converting can be read where it lies in the input. */
#include "conv/pixel_runs.h"
#include "conv/x86.h"

#define VALUE_BYTES (VNNI ? 1 : 2)
#define WORD_VALUES (4 / VALUE_BYTES)
#define VECTOR_VALUES (VECTOR_BYTES / VALUE_BYTES)

/* Gathering writes whole vectors, so it may go this far past a block. */
#define PATCH_SLACK 128

typedef struct patches {
    const uchar *starts[BLOCK_ROWS];
    long segment_steps[BLOCK_ROWS]; /* in bytes, as is */
    long word_step;
} patches;

#if VNNI
typedef uchar patch_value;
#else
typedef ushort patch_value;
#endif
typedef int unaligned_word __attribute__((aligned(1), may_alias));
typedef uchar input_vector __attribute__((ext_vector_type(VECTOR_VALUES)));
typedef input_vector unaligned_input __attribute__((aligned(1)));
typedef patch_value patch_vector __attribute__((ext_vector_type(VECTOR_VALUES)));
typedef patch_vector unaligned_patch __attribute__((aligned(1)));

INLINE int segment_values(const conv_arguments *a)
{
    return a->x.taps * a->group_inputs;
}

INLINE int segment_words(const conv_arguments *a)
{
    return (uint)(segment_values(a) + WORD_VALUES - 1) / WORD_VALUES;
}

INLINE int patch_words(const conv_arguments *a)
{
    return a->y.taps * segment_words(a);
}

INLINE int gathered_row_bytes(const conv_arguments *a)
{
    return round_up(4 * patch_words(a), 64);
}

/* Reads and writes up to a vector more than `count`. */
INLINE void copy_values(patch_value *target, const uchar *source, int count, uchar flip)
{
    int i = 0;
#pragma nounroll
    do {
        const input_vector values = *(const unaligned_input *)(source + i) ^ flip;
        *(unaligned_patch *)(target + i) = __builtin_convertvector(values, patch_vector);
        i += VECTOR_VALUES;
    } while (i < count);
}

INLINE void fill_values(patch_value *target, patch_value value, int count)
{
#pragma nounroll
    for (int i = 0; i < count; i += VECTOR_VALUES)
        *(unaligned_patch *)(target + i) = (patch_vector)value;
}

/* Whether a segment's values lie side by side in the input. */
INLINE bool has_adjacent_taps(const conv_arguments *a)
{
    return a->channel_step == 1 && (a->x.taps == 1 || a->x.dilation * a->x.step == a->group_inputs);
}

INLINE void gather_values(const conv_arguments *a, const uchar *input, long offset, int count, patch_value *target)
{
    if (a->channel_step == 1 && offset + count + VECTOR_VALUES <= a->input_bytes) {
        copy_values(target, input + offset, count, a->input_flip);
        return;
    }
#pragma nounroll
    for (int c = 0; c < count; c++)
        target[c] = input[offset + c * a->channel_step] ^ a->input_flip;
}

/* For any window: padded, at the end of the input's memory, or with its taps or channels apart. */
static __attribute__((noinline)) void gather_patch(const conv_arguments *restrict a, const uchar *input, window w,
                                                   uchar *restrict patch)
{
    int first = 0, end = a->x.taps;
    while (first < end && w.x + first * a->x.dilation < 0)
        first++;
    while (first < end && w.x + (end - 1) * a->x.dilation >= a->x.input)
        end--;
    const int channels = a->group_inputs, together = has_adjacent_taps(a) ? end - first : 1;
    for (int ky = 0; ky < a->y.taps; ky++, patch += 4 * segment_words(a)) {
        patch_value *target = (patch_value *)patch;
        if (!has_row(a, w, ky)) {
            fill_values(target, a->input_zero_point, segment_values(a));
            continue;
        }
        fill_values(target, a->input_zero_point, first * channels);
        for (int kx = first; kx < end; kx += together)
            gather_values(a, input, tap_offset(a, w, ky, kx), together * channels, target + kx * channels);
        fill_values(target + end * channels, a->input_zero_point, (a->x.taps - end) * channels);
    }
}

/* Channels-last input: a patch stays in the input if it can, and otherwise becomes a row of the block. */
static __attribute__((noinline)) void gather_rows(const conv_arguments *restrict a, const uchar *input, int group,
                                                  int first_pixel, int rows, uchar *restrict block,
                                                  patches *restrict result)
{
    const long input_step = a->y.dilation * a->y.step, gathered_step = 4 * segment_words(a);
    const long reach = (a->y.taps - 1) * input_step + segment_values(a) + VECTOR_VALUES;
    const uint inner_width = max(a->x.input - (a->x.taps - 1) * a->x.dilation, 0);
    const bool can_stay = VNNI && !a->input_flip;
    result->word_step = 4;
    place at = place_of(a, first_pixel);
    for (int row = 0; row < rows;) {
        const int count = min(rows - row, a->x.output - at.x);
        window w = window_at(a, at, group * a->group_inputs);
        const bool has_runs = has_adjacent_taps(a) && has_row(a, w, 0) && has_row(a, w, a->y.taps - 1);
        const long last_offset = has_runs ? a->input_bytes - reach : LONG_MIN;
        advance(a, &at, count);
        for (const int end = row + count; row < end; row++, w.x += a->x.stride, w.offset += a->x.stride * a->x.step) {
            const bool is_inner = (uint)w.x < inner_width && w.offset <= last_offset;
            if (is_inner && can_stay) {
                result->starts[row] = input + w.offset;
                result->segment_steps[row] = input_step;
                continue;
            }
            if (is_inner)
#pragma nounroll
                for (int ky = 0; ky < a->y.taps; ky++)
                    copy_values((patch_value *)(block + ky * gathered_step), input + w.offset + ky * input_step,
                                segment_values(a), a->input_flip);
            else
                gather_patch(a, input, w, block);
            result->starts[row] = block;
            result->segment_steps[row] = gathered_step;
            block += gathered_row_bytes(a);
        }
    }
}

/* One word for each of 16 pixels, from channels `channel_step` apart. */
INLINE int16 load_words(const uchar *source, long channel_step, long step)
{
    int16 words = 0;
#pragma unroll
    for (int i = 0; i < WORD_VALUES; i++)
        words |= load_run(source + i * channel_step, step) << (8 * VALUE_BYTES * i);
    return words;
}

typedef int16 unaligned_int16 __attribute__((aligned(4), may_alias));

/* The patches of up to 16 pixels of one output row. `safe_step` is a constant: the step between the pixels if
 * load_run() may read every tap, and otherwise 0. */
INLINE void gather_run(const conv_arguments *a, const uchar *input, window w, uchar *target, long word_step,
                       const int safe_step)
{
    const uint each_value = VNNI ? 0x01010101U : 0x10001U;
    const long step = safe_step ? safe_step : a->x.stride * a->x.step;
    for (int ky = 0; ky < a->y.taps; ky++) {
        int16 words = 0;
        int filled = 0;
        for (int kx = 0; kx < a->x.taps; kx++) {
            const int16 inside = lanes_with_tap(a, w, ky, kx);
            long offset = tap_offset(a, w, ky, kx);
            int left = a->group_inputs;
            if (filled == 0 && (safe_step || can_load_runs(a, offset, offset + (left - 1) * a->channel_step, step))) {
                for (; left >= WORD_VALUES; left -= WORD_VALUES, offset += WORD_VALUES * a->channel_step) {
                    const int16 whole = load_words(input + offset, a->channel_step, step);
                    *(unaligned_int16 *)target =
                        inside ? whole ^ (int)(a->input_flip * each_value) : (int16)(a->input_zero_point * each_value);
                    target += word_step;
                }
            }
            for (; left > 0; left--, offset += a->channel_step) {
                const int16 values = safe_step ? load_run(input + offset, step) : load_any_run(a, input, offset, step);
                words |= (inside ? values ^ a->input_flip : (int16)a->input_zero_point) << (8 * VALUE_BYTES * filled);
                if (++filled < WORD_VALUES)
                    continue;
                *(unaligned_int16 *)target = words;
                target += word_step;
                words = filled = 0;
            }
        }
        if (filled) {
            *(unaligned_int16 *)target = words;
            target += word_step;
        }
    }
}

/* An odd number of cache lines, with room for a run that starts at the last row. */
INLINE int interleaved_word_step(int rows)
{
    return round_up(rows + 15, 16) * 4 | 64;
}

/* Planar input: the block has word 0 of every patch, then word 1, and so on. */
static __attribute__((noinline)) void gather_interleaved(const conv_arguments *restrict a, const uchar *input,
                                                         int group, int first_pixel, int rows, uchar *restrict block,
                                                         patches *restrict result)
{
    const long word_step = result->word_step = interleaved_word_step(rows);
    for (int row = 0; row < rows; row++) {
        result->starts[row] = block + 4 * row;
        result->segment_steps[row] = segment_words(a) * word_step;
    }
    place at = place_of(a, first_pixel);
    for (int row = 0; row < rows;) {
        const int count = min(16, a->x.output - at.x);
        const window w = window_at(a, at, group * a->group_inputs);
        const long last = tap_offset(a, w, a->y.taps - 1, a->x.taps - 1) + (a->group_inputs - 1) * a->channel_step;
        const long step = a->x.stride * a->x.step;
        if (!can_load_runs(a, w.offset, last, step))
            gather_run(a, input, w, block + 4 * row, word_step, 0);
        else if (step == 1)
            gather_run(a, input, w, block + 4 * row, word_step, 1);
        else
            gather_run(a, input, w, block + 4 * row, word_step, 2);
        advance(a, &at, count);
        row += count;
    }
}

/* Two 16-bit sums of a word's values. */
#define HALF_SUMS(words) (VNNI ? ((words)&0x00FF00FF) + ((words) >> 8 & 0x00FF00FF) : (words))

/* The sum of each patch, which weight zero points multiply. */
static __attribute__((noinline)) void sum_rows(const conv_arguments *restrict a, const patches *block, int rows,
                                               int *restrict row_sums)
{
    const int whole_words = segment_values(a) / WORD_VALUES;
    const uint last_mask = (1U << segment_values(a) % WORD_VALUES * VALUE_BYTES * 8) - 1;
    for (int row = 0; row < rows; row++) {
        vector sums = 0;
        int sum = 0;
        for (int ky = 0; ky < a->y.taps; ky++) {
            const uchar *first = block->starts[row] + ky * block->segment_steps[row];
            int word = 0;
            for (; block->word_step == 4 && word + LANES <= whole_words; word += LANES)
                sums = dot_shorts(sums, HALF_SUMS(load_vector(first + 4 * word)), 0x10001);
            for (; word < segment_words(a); word++) {
                const uint values = *(const unaligned_word *)(first + word * block->word_step);
                const uint halves = HALF_SUMS(word < whole_words ? values : values & last_mask);
                sum += (halves & 0xFFFF) + (halves >> 16);
            }
        }
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            sum += sums[lane];
        row_sums[row] = sum;
    }
}
