/* Integer GEMM and convolution for x86. A work-item takes a share of the pixels and of the panels of one group. It
 * gathers the patches of a block of pixels on its stack, and multiplies them by each panel in turn.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    VECTOR_BYTES, VNNI, BLOCK_ROWS (a multiple of 6).
 * Assumes:    a padded depth of at most CONV_CPU_MAX_DEPTH. */
#include "gemm/cpu_store.h"

#define BLOCK_BYTES (TILE_ROWS * CONV_CPU_MAX_DEPTH * 2)
#define CACHED_BLOCK_BYTES (288 << 10)
#define CACHED_WEIGHT_BYTES (256 << 10)
#define PLANAR_STRIP_ROWS 48 /* whole tiles, and whole transposes */

/* Planar input that is too deep to interleave is gathered value by value. */
INLINE void gather(const conv_arguments *a, const uchar *input, int group, int first_pixel, int rows, uchar *block,
                   patches *result)
{
    if (a->channel_step != 1 && interleaved_word_step(rows) * patch_words(a) <= BLOCK_BYTES)
        gather_interleaved(a, input, group, first_pixel, rows, block, result);
    else
        gather_rows(a, input, group, first_pixel, rows, block, result);
}

/* With one panel no patch is used twice, so a small block that stays in the first cache is best. */
INLINE int rows_in_block(const conv_arguments *a)
{
    const int fitting = CACHED_BLOCK_BYTES / gathered_row_bytes(a) / TILE_ROWS * TILE_ROWS;
    const bool is_streamed = a->group_outputs <= PANEL_COLUMNS && !a->planar_output && a->channel_step == 1;
    return clamp(fitting, TILE_ROWS, is_streamed ? 4 * TILE_ROWS : BLOCK_ROWS);
}

/* The start of share `index` of `count` units, along one dimension of the launch. */
INLINE int share_start(int count, int dimension, int index)
{
    return (int)((long)count * (long)(get_group_id(dimension) + index) / (long)get_num_groups(dimension));
}

/* Whether the register tile can write the output itself. */
INLINE bool is_direct(const conv_arguments *a, const packed_layer *layer, const strip *whole)
{
    if (a->planar_output || layer->has_zero_points || whole->columns != PANEL_COLUMNS)
        return false;
    return a->output_kind == CONV_OUTPUT_BYTES ? TILE_VECTORS == 4 : a->output_kind == CONV_OUTPUT_I32 && !a->relu;
}

/* `whole` is the block's part of the output in this panel, with room for one strip of sums. */
INLINE void multiply_block(const conv_arguments *a, const patches *gathered, const int *row_sums,
                           const packed_layer *layer, long term, panel *p, const strip *whole, __global uchar *output)
{
    if (is_direct(a, layer, whole)) {
        const int size = a->output_kind == CONV_OUTPUT_BYTES ? 1 : 4;
        const byte_range range = byte_range_of(a);
        const destination to = {PLAIN(output) + output_index(a, whole->first_pixel, whole->first_channel) * size,
                                (long)a->groups * a->group_outputs * size, size == 1 ? whole->multipliers : 0, &range};
        multiply_rows(gathered, 0, whole->rows, p, &to);
        return;
    }
    const destination to = {(uchar *)whole->sums, PANEL_COLUMNS * sizeof(int), 0, 0};
    const int strip_rows = a->planar_output ? PLANAR_STRIP_ROWS : 2 * TILE_ROWS;
    for (int row = 0; row < whole->rows; row += strip_rows) {
        strip s = *whole;
        s.first_pixel += row;
        s.rows = min(strip_rows, whole->rows - row);
        multiply_rows(gathered, row, s.rows, p, &to);
        if (layer->has_zero_points)
            correct_strip(&s, layer->zero_points + term, row_sums + row);
        if (a->planar_output)
            store_planar(a, &s, output);
        else
            store_channels_last(a, &s, output);
    }
}

/* Small weights stay in the cache, and what a tile would wait for is the newest row of the next block's input. */
INLINE void look_ahead_at_input(const conv_arguments *a, const uchar *input, int pixel, int rows, panel *p)
{
    p->ahead = input + tap_offset(a, window_at(a, place_of(a, pixel), 0), a->y.taps - 1, 0);
    p->ahead_end = p->ahead + (long)rows * a->x.stride * a->x.step;
}

__kernel void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                       const conv_arguments arguments)
{
    const conv_arguments *a = &arguments;
    uchar block[BLOCK_BYTES + PATCH_SLACK] __attribute__((aligned(64)));
    int16 sums[(PLANAR_STRIP_ROWS + 16) * PANEL_SIXTEENS];
    int row_sums[BLOCK_ROWS];
    patches gathered;

    const int group = get_group_id(2);
    const int panels = round_up(a->group_outputs, PANEL_COLUMNS) / PANEL_COLUMNS;
    const int first_panel = share_start(panels, 0, 0), end_panel = share_start(panels, 0, 1);
    const int tiles = round_up(a->pixels, TILE_ROWS) / TILE_ROWS;
    const int end_pixel = min(share_start(tiles, 1, 1) * TILE_ROWS, a->pixels);
    const int block_rows = rows_in_block(a);
    const long panel_bytes = patch_words(a) * (long)PANEL_WORD_BYTES;
    const packed_layer layer = open_layer(packed, (long)a->groups * panels * PANEL_COLUMNS);
    const uchar *weights = PLAIN(layer.weights) + (long)group * panels * panel_bytes;

    for (int pixel = share_start(tiles, 1, 0) * TILE_ROWS; pixel < end_pixel; pixel += block_rows) {
        const int rows = min(block_rows, end_pixel - pixel);
        gather(a, PLAIN(input), group, pixel, rows, block, &gathered);
        if (layer.has_zero_points)
            sum_rows(a, &gathered, rows, row_sums);
        for (int index = first_panel; index < end_panel; index++) {
            const long term = ((long)group * panels + index) * PANEL_COLUMNS;
            const int columns = min(PANEL_COLUMNS, a->group_outputs - index * PANEL_COLUMNS);
            /* After its last block, a thread most likely takes the next share of the panels. */
            const int next = index + 1 == end_panel && pixel + rows < end_pixel ? first_panel : (index + 1) % panels;
            panel p = {.weights = weights + index * panel_bytes,
                       .offsets = (const vector *)PLAIN(layer.offsets + term),
                       .bytes = panel_bytes,
                       .segment_bytes = segment_words(a) * (long)PANEL_WORD_BYTES,
                       .vectors = (columns + LANES - 1) / LANES,
                       .ahead = weights + next * panel_bytes,
                       .ahead_end = weights + (next + 1) * panel_bytes};
            if (index == first_panel && panels * panel_bytes <= CACHED_WEIGHT_BYTES && a->channel_step == 1)
                look_ahead_at_input(a, PLAIN(input), pixel + rows, rows, &p);
            const int first_channel = group * a->group_outputs + index * PANEL_COLUMNS;
            const strip whole = {sums, pixel, rows, first_channel, columns, layer.multipliers + term};
            multiply_block(a, &gathered, row_sums, &layer, term, &p, &whole, output);
        }
    }
}
