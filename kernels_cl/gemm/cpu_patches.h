/* Gathering a block of the im2col matrix on a CPU. Values become unsigned: bytes with VNNI, 16 bits without.
 * A word is the four bytes that one multiply instruction takes from a row. */
#include "conv/pixel_runs.h"
#include "conv/x86.h"

#define VALUE_BYTES (VNNI ? 1 : 2)
#define WORD_VALUES (4 / VALUE_BYTES)
#define VECTOR_VALUES (VECTOR_BYTES / VALUE_BYTES)

/* Gathering writes whole vectors, so it may go this far past a block. */
#define PATCH_SLACK 128

typedef struct patches {
    const uchar *first;
    long row_step, word_step; /* in bytes */
} patches;

#if VNNI
typedef uchar patch_value;
#else
typedef ushort patch_value;
#endif
typedef uchar input_vector __attribute__((ext_vector_type(VECTOR_VALUES)));
typedef input_vector unaligned_input __attribute__((aligned(1)));
typedef patch_value patch_vector __attribute__((ext_vector_type(VECTOR_VALUES)));
typedef patch_vector unaligned_patch __attribute__((aligned(1)));

INLINE int words_in_row(const conv_arguments *a)
{
    return (a->depth + WORD_VALUES - 1) / WORD_VALUES;
}

INLINE int gathered_row_bytes(const conv_arguments *a)
{
    return round_up(a->depth * VALUE_BYTES, 64);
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

/* Taps along x that lie side by side in memory are copied as one run. */
INLINE bool has_adjacent_taps(const conv_arguments *a)
{
    return a->x.taps == 1 || a->x.dilation * a->x.step == a->group_inputs;
}

/* For a window that reaches into the padding, or to the end of the input's memory. */
INLINE void gather_edge(const conv_arguments *a, const uchar *input, window w, patch_value *target)
{
    const int count = a->group_inputs;
    for (int ky = 0; ky < a->y.taps; ky++) {
        for (int kx = 0; kx < a->x.taps; kx++, target += count) {
            const long offset = tap_offset(a, w, ky, kx);
            if (!has_tap(a, w, ky, kx))
                fill_values(target, a->input_zero_point, count);
            else if (offset + round_up(count, VECTOR_VALUES) <= a->input_bytes)
                copy_values(target, input + offset, count, a->input_flip);
            else
#pragma nounroll
                for (int c = 0; c < count; c++)
                    target[c] = input[offset + c] ^ a->input_flip;
        }
    }
}

/* Channels-last input: each row of the block is a patch. */
static __attribute__((noinline)) void gather_rows(const conv_arguments *restrict a, const uchar *input, int group,
                                                  int first_pixel, int rows, uchar *restrict block)
{
    const int run = a->x.taps * a->group_inputs;
    const long run_step = a->y.dilation * a->y.step;
    const long reach = (a->y.taps - 1) * run_step + run + VECTOR_VALUES;
    const long last_start = has_adjacent_taps(a) ? a->input_bytes - reach : -1;
    place at = place_of(a, first_pixel);
    for (int row = 0; row < rows; row++, advance(a, &at, 1)) {
        patch_value *target = (patch_value *)(block + row * gathered_row_bytes(a));
        const window w = window_at(a, at, group * a->group_inputs);
        if (has_every_tap(a, w) && w.offset <= last_start)
#pragma nounroll
            for (int ky = 0; ky < a->y.taps; ky++)
                copy_values(target + ky * run, input + w.offset + ky * run_step, run, a->input_flip);
        else
            gather_edge(a, input, w, target);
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

/* The patches of up to 16 pixels of one output row. */
INLINE void gather_run(const conv_arguments *a, const uchar *input, window w, uchar *target, long word_step)
{
    const uint each_value = VNNI ? 0x01010101U : 0x10001U;
    const long step = a->x.stride * a->x.step;
    int16 words = 0;
    int filled = 0;
    for (int ky = 0; ky < a->y.taps; ky++) {
        for (int kx = 0; kx < a->x.taps; kx++) {
            const int16 inside = lanes_with_tap(a, w, ky, kx);
            long offset = tap_offset(a, w, ky, kx);
            int left = a->group_inputs;
            if (filled == 0 && can_load_runs(a, offset, offset + (left - 1) * a->channel_step, step)) {
                for (; left >= WORD_VALUES; left -= WORD_VALUES, offset += WORD_VALUES * a->channel_step) {
                    const int16 whole = load_words(input + offset, a->channel_step, step);
                    *(unaligned_int16 *)target =
                        inside ? whole ^ (int)(a->input_flip * each_value) : (int16)(a->input_zero_point * each_value);
                    target += word_step;
                }
            }
            for (; left > 0; left--, offset += a->channel_step) {
                const int16 values = load_any_run(a, input, offset, step) ^ a->input_flip;
                words |= (inside ? values : (int16)a->input_zero_point) << (8 * VALUE_BYTES * filled);
                if (++filled < WORD_VALUES)
                    continue;
                *(unaligned_int16 *)target = words;
                target += word_step;
                words = filled = 0;
            }
        }
    }
    if (filled)
        *(unaligned_int16 *)target = words;
}

/* An odd number of cache lines, with room for a run that starts at the last row. */
INLINE int interleaved_word_step(int rows)
{
    return round_up(rows + 15, 16) * 4 | 64;
}

/* Any other input: the block has word 0 of every row, then word 1, and so on. */
static __attribute__((noinline)) void gather_interleaved(const conv_arguments *restrict a, const uchar *input,
                                                         int group, int first_pixel, int rows, uchar *restrict block)
{
    place at = place_of(a, first_pixel);
    for (int row = 0; row < rows;) {
        const int count = min(16, a->x.output - at.x);
        gather_run(a, input, window_at(a, at, group * a->group_inputs), block + 4 * row, interleaved_word_step(rows));
        advance(a, &at, count);
        row += count;
    }
}

/* The sum of each row, which weight zero points multiply. */
static __attribute__((noinline)) void sum_rows(const conv_arguments *a, const patches *block, int rows, int *row_sums)
{
    const int whole_words = a->depth / WORD_VALUES;
    for (int row = 0; row < rows; row++) {
        const uchar *first = block->first + row * block->row_step;
        vector sums = 0;
        int word = 0;
        for (; block->word_step == 4 && word + LANES <= whole_words; word += LANES) {
            const vector values = load_vector(first + 4 * word);
            sums = dot_shorts(sums, VNNI ? (values & 0x00FF00FF) + (values >> 8 & 0x00FF00FF) : values, 0x10001);
        }
        int sum = 0;
        for (int lane = 0; lane < LANES; lane++)
            sum += sums[lane];
        for (; word < whole_words; word++) {
            uint values = *(const uint *)(first + word * block->word_step);
            values = VNNI ? (values & 0x00FF00FF) + (values >> 8 & 0x00FF00FF) : values;
            sum += (values & 0xFFFF) + (values >> 16);
        }
        for (int i = 0; i < a->depth % WORD_VALUES; i++)
            sum += ((const patch_value *)(first + word * block->word_step))[i];
        row_sums[row] = sum;
    }
}
