/* The patches of a block of pixels on x86. Values are unsigned: bytes with VNNI, 16 bits without.
 * A word is the four bytes that one multiply instruction takes from a patch. A patch is a segment of whole words for
 * each row of the kernel, or for each tap if the taps of a row are apart. It is read where it lies: in the input if
 * that needs no padding or converting, and otherwise in a staged copy. */
#define STAGED_BYTES (VNNI ? 1 : 2)
#include "conv/staging.h"

#define WORD_VALUES (4 / STAGED_BYTES)
#define TILE_ROWS 6
#define BLOCK_VALUES (TILE_ROWS * CONV_CPU_MAX_DEPTH)
#define CACHED_BLOCK_BYTES (288 << 10)
#define LEAST_EDGE_ROWS 4    /* fewer do not pay for a tile of their own */
#define LEAST_EDGE_DEPTH 256 /* nor do shorter sums pay for the sorting */

typedef int unaligned_word __attribute__((aligned(1), may_alias));

/* The pixels on an edge of the image can skip the taps in the padding, if that is zero. */
enum {
    INSIDE,
    TOP_EDGE,
    BOTTOM_EDGE,
    LEFT_EDGE,
    RIGHT_EDGE,
    REGIONS
};

/* A part of a patch. */
typedef struct extent {
    int first_row, rows;
    int first_segment, segments; /* of each row */
    int first_word, words;       /* of each segment */
} extent;

typedef struct patches {
    const uchar *starts[BLOCK_ROWS];
    long row_step, segment_step; /* in bytes */
    int order[BLOCK_ROWS];       /* the block's rows, region by region */
    int region_ends[REGIONS];
    extent extents[REGIONS]; /* that of INSIDE is the whole patch */
} patches;

/* How blocks are cut into rectangles of outputs. One of several rows has their whole width. */
typedef struct blocking {
    int rows, height, width;
    staging layout;
    bool skips_padding;
} blocking;

INLINE bool has_adjacent_taps(const conv_arguments *a)
{
    return a->x.taps == 1 || a->x.dilation == 1;
}

INLINE int words_for(int values)
{
    return (uint)(values + WORD_VALUES - 1) / WORD_VALUES;
}

INLINE int segment_values(const conv_arguments *a)
{
    return (has_adjacent_taps(a) ? a->x.taps : 1) * a->group_inputs;
}

INLINE extent whole_patch(const conv_arguments *a)
{
    return (extent){0, a->y.taps, 0, has_adjacent_taps(a) ? 1 : a->x.taps, 0, words_for(segment_values(a))};
}

/* Of the first output's taps, how many are in the padding; and of the last's, how many are not. One always counts. */
INLINE int2 edge_taps(const conv_axis *axis)
{
    const long beyond = axis->input + (long)axis->pad - (axis->output - 1L) * axis->stride;
    return (int2)((int)LIMITED((axis->pad + (axis->dilation - 1L)) / axis->dilation, 0, axis->taps - 1),
                  (int)LIMITED((beyond + axis->dilation - 1) / axis->dilation, 1, axis->taps));
}

INLINE void find_extents(const conv_arguments *a, extent *extents)
{
    for (int region = 0; region < REGIONS; region++)
        extents[region] = whole_patch(a);
    const int2 down = edge_taps(&a->y), across = edge_taps(&a->x);
    extents[TOP_EDGE].rows -= extents[TOP_EDGE].first_row = down.x;
    extents[BOTTOM_EDGE].rows = down.y;
    if (has_adjacent_taps(a)) {
        extents[LEFT_EDGE].words -= extents[LEFT_EDGE].first_word = across.x * a->group_inputs / WORD_VALUES;
        extents[RIGHT_EDGE].words = words_for(across.y * a->group_inputs);
    } else {
        extents[LEFT_EDGE].segments -= extents[LEFT_EDGE].first_segment = across.x;
        extents[RIGHT_EDGE].segments = across.y;
    }
}

/* For a work-item that has `pixels` to make, in blocks of one size. */
INLINE blocking blocking_for(const conv_arguments *a, int pixels)
{
    const int fitting = CACHED_BLOCK_BYTES / STAGED_BYTES / a->group_inputs / TILE_ROWS * TILE_ROWS;
    const int most = clamp(fitting, TILE_ROWS, BLOCK_ROWS), blocks = (pixels + most - 1) / most;
    blocking b = {round_up((pixels + blocks - 1) / blocks, TILE_ROWS), 1};
    b.width = min(a->x.output, b.rows);
    while (!fits(a, 1, b.width, a->group_inputs, BLOCK_VALUES))
        b.width /= 2;
    if (b.width == a->x.output)
        b.height = min(a->y.output, b.rows / b.width + 2);
    while (!fits(a, b.height, b.width, a->group_inputs, BLOCK_VALUES))
        b.height /= 2;
    b.layout = staging_for(a, b.height, b.width, a->group_inputs);
    b.skips_padding = a->input_zero_point == 0 && a->depth >= LEAST_EDGE_DEPTH && (a->y.pad || a->x.pad);
    return b;
}

/* The starts of `count` pixels from x on, of rows that are `width` long. */
INLINE void list_starts(const uchar **starts, int count, const uchar *line, int x, int width, long x_step, long y_step)
{
    for (const uchar **end = starts + count; starts < end; x = 0, line += y_step) {
        const uchar *start = line + x * x_step;
#pragma clang loop vectorize(disable) unroll_count(2)
        for (const uchar **stop = starts + min((long)(end - starts), (long)(width - x)); starts < stop; start += x_step)
            *starts++ = start;
    }
}

INLINE bool is_unpadded(const conv_axis *axis)
{
    return axis->pad == 0 && staged_length(axis, axis->dilation, axis->output) <= axis->input;
}

/* Fails if the patches cannot be read in the input, as where a last word would pass its end. */
INLINE bool find_in_input(const conv_arguments *a, const uchar *input, int group, int first_pixel, int rows,
                          patches *result)
{
    const bool has_segments = !has_adjacent_taps(a) || a->x.taps == 1 || a->x.step == a->group_inputs;
    if (!VNNI || a->input_flip || a->channel_step != 1 || !has_segments || !is_unpadded(&a->y) || !is_unpadded(&a->x))
        return false;
    result->row_step = a->y.dilation * a->y.step;
    result->segment_step = a->x.dilation * a->x.step;
    const extent *whole = &result->extents[INSIDE];
    const long last_window = (a->pixels / a->plane - 1) * a->image_step + (a->y.output - 1L) * a->y.stride * a->y.step +
                             (a->x.output - 1L) * a->x.stride * a->x.step + group * a->group_inputs;
    const long reach =
        (whole->rows - 1) * result->row_step + (whole->segments - 1) * result->segment_step + 4 * whole->words;
    for (int row = 0; row < rows;) {
        const place at = place_of(a, first_pixel + row);
        const int count = min(rows - row, a->plane - at.y * a->x.output - at.x);
        const window line = window_at(a, (place){at.image, at.y, 0}, group * a->group_inputs);
        list_starts(result->starts + row, count, input + line.offset, at.x, a->x.output, a->x.stride * a->x.step,
                    a->y.stride * a->y.step);
        row += count;
    }
    for (int row = 0; last_window + reach > a->input_bytes && row < rows; row++)
        if (result->starts[row] + reach > input + a->input_bytes)
            return false;
    return true;
}

/* Stages rectangles while they fit in the block. Returns how many of the rows they cover. */
INLINE int stage_block(const conv_arguments *a, const blocking *b, const uchar *input, int group, int first_pixel,
                       int rows, staged_value *block, patches *result)
{
    const staging *s = &b->layout;
    const long pixel_bytes = s->pixel_values * STAGED_BYTES, row_bytes = s->row_values * STAGED_BYTES;
    result->row_step = s->y_pitch * row_bytes;
    result->segment_step = s->x_pitch * pixel_bytes;
    int row = 0;
    for (long used = 0; row < rows;) {
        const place at = place_of(a, first_pixel + row);
        const int to_row_end = a->x.output - at.x;
        const bool is_one_row = b->height == 1 || at.y == a->y.output - 1 || rows - row <= to_row_end;
        const int most = is_one_row ? min(b->width, to_row_end) : min(b->height, a->y.output - at.y) * b->width - at.x;
        const int count = min(rows - row, most), skipped = is_one_row ? 0 : at.x;
        const int width = is_one_row ? count : b->width, height = (skipped + count + width - 1) / width;
        const long values = (staged_length(&a->y, s->y_pitch, height) - 1) * s->row_values +
                            staged_length(&a->x, s->x_pitch, width) * s->pixel_values;
        if (used + values > BLOCK_VALUES)
            break;
        stage(a, s, input, (place){at.image, at.y, at.x - skipped}, group * a->group_inputs, height, width,
              block + used);
        list_starts(result->starts + row, count, (const uchar *)(block + used), skipped, width,
                    a->x.stride * pixel_bytes, a->y.stride * row_bytes);
        used += (values + VECTOR_VALUES - 1) & -VECTOR_VALUES;
        row += count;
    }
    return row;
}

INLINE void sort_by_region(const conv_arguments *a, int first_pixel, int rows, patches *result)
{
    uchar regions[BLOCK_ROWS];
    int counts[REGIONS] = {0}, next[REGIONS];
    place at = place_of(a, first_pixel);
    for (int row = 0; row < rows; row++, advance(a, &at, 1)) {
        regions[row] = at.y == 0                 ? TOP_EDGE
                       : at.y == a->y.output - 1 ? BOTTOM_EDGE
                       : at.x == 0               ? LEFT_EDGE
                       : at.x == a->x.output - 1 ? RIGHT_EDGE
                                                 : INSIDE;
        if (regions[row] != INSIDE)
            counts[regions[row]]++;
    }
    for (int region = REGIONS - 1, end = rows; region >= INSIDE; region--) {
        result->region_ends[region] = end;
        end -= counts[region] < LEAST_EDGE_ROWS ? 0 : counts[region];
        next[region] = end;
    }
    int inside = 0;
    for (int row = 0; row < rows; row++) {
        if (counts[regions[row]] < LEAST_EDGE_ROWS)
            result->order[inside++] = row;
        else
            result->order[next[regions[row]]++] = row;
    }
}

/* Returns how many of the rows it found room for. */
static __attribute__((noinline)) int gather(const conv_arguments *restrict a, const blocking *restrict b,
                                            const uchar *input, int group, int first_pixel, int rows,
                                            staged_value *restrict block, patches *restrict result)
{
    if (!find_in_input(a, input, group, first_pixel, rows, result))
        rows = stage_block(a, b, input, group, first_pixel, rows, block, result);
    for (int region = 0; region < REGIONS; region++)
        result->region_ends[region] = rows;
    if (b->skips_padding)
        sort_by_region(a, first_pixel, rows, result);
    return rows;
}

/* Two 16-bit sums of a word's values. */
#define HALF_SUMS(words) (VNNI ? ((words)&0x00FF00FF) + ((words) >> 8 & 0x00FF00FF) : (words))

/* The sum of each patch, which weight zero points multiply. */
static __attribute__((noinline)) void sum_rows(const conv_arguments *restrict a, const patches *block, int rows,
                                               int *restrict row_sums)
{
    const extent whole = block->extents[INSIDE];
    const int whole_words = segment_values(a) / WORD_VALUES;
    const uint last_mask = (1U << segment_values(a) % WORD_VALUES * STAGED_BYTES * 8) - 1;
    for (int row = 0; row < rows; row++) {
        vector sums = 0;
        int sum = 0;
        for (int ky = 0; ky < whole.rows; ky++) {
            for (int segment = 0; segment < whole.segments; segment++) {
                const uchar *first = block->starts[row] + ky * block->row_step + segment * block->segment_step;
                int word = 0;
                for (; word + LANES <= whole_words; word += LANES)
                    sums = dot_shorts(sums, HALF_SUMS(load_vector(first + 4 * word)), 0x10001);
#pragma clang loop vectorize(disable) unroll(disable)
                for (; word < whole.words; word++) {
                    const uint values = *(const unaligned_word *)(first + 4 * word);
                    const uint halves = HALF_SUMS(word < whole_words ? values : values & last_mask);
                    sum += (halves & 0xFFFF) + (halves >> 16);
                }
            }
        }
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            sum += sums[lane];
        row_sums[row] = sum;
    }
}
