/* Integer GEMM and convolution for x86. A work-item takes a share of the pixels and of the panels of one group. It
 * stages the input of a block of pixels on its stack, and multiplies the patches by each panel in turn.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    VECTOR_BYTES, VNNI, BLOCK_ROWS (a multiple of 6, at least 48).
 * Assumes:    a padded depth of at most CONV_CPU_MAX_DEPTH. */
#include "gemm/cpu_store.h"

#define CACHED_WEIGHT_BYTES (256 << 10)

/* The start of share `index` of `count` units, along one dimension of the launch. */
INLINE int share_start(int count, int dimension, int index)
{
    return (int)((long)count * (long)(get_group_id(dimension) + index) / (long)get_num_groups(dimension));
}

/* `s` is the block's part of the output in this panel. Where it can, the register tile writes that itself. */
INLINE void make_strip(const conv_arguments *a, const patches *gathered, const int *row_sums, const packed_layer *layer,
                       long term, panel *p, const strip *s, __global uchar *output)
{
    const byte_range range = byte_range_of(a);
    const bool makes_bytes = a->output_kind == CONV_OUTPUT_BYTES && !layer->has_zero_points;
    const bool makes_sums =
        a->output_kind == CONV_OUTPUT_I32 && !layer->has_zero_points && !a->relu && s->columns == PANEL_COLUMNS;
    destination to = {(uchar *)s->sums, makes_bytes ? VECTOR_BYTES : PANEL_COLUMNS * sizeof(int),
                      makes_bytes ? s->multipliers : 0, &range};
    const bool is_direct = !a->planar_output && (makes_bytes || makes_sums);
    if (is_direct) {
        const long size = makes_bytes ? 1 : sizeof(int);
        to.first = PLAIN(output) + output_index(a, s->first_pixel, s->first_channel) * size;
        to.row_step = size * a->groups * a->group_outputs;
    }
    multiply_block(gathered, p, &to);
    if (layer->has_zero_points)
        correct_strip(s, layer->zero_points + term, row_sums);
    if (a->planar_output && makes_bytes)
        store_planar_bytes(a, s, output);
    else if (a->planar_output)
        store_planar(a, s, output);
    else if (!is_direct)
        store_channels_last(a, s, output);
}

/* Small weights stay in the cache, and what a tile would wait for is the newest row of the next block's input. */
INLINE void look_ahead_at_input(const conv_arguments *a, const uchar *input, int pixel, int rows, panel *p)
{
    p->ahead = input + tap_offset(a, window_at(a, place_of(a, pixel), 0), a->y.taps - 1, 0);
    p->ahead_end = p->ahead + (long)rows * a->x.stride * a->x.step;
}

/* The newest rows of each plane. Where planes are short, that is the images that start in the next block. */
INLINE upcoming_planes look_ahead_at_planes(const conv_arguments *a, const uchar *input, int group, int pixel, int rows,
                                            int tiles)
{
    place at = place_of(a, pixel);
    long bytes = (long)rows * a->x.stride * min(a->y.stride, a->y.taps) + 63, runs = a->group_inputs;
    long offset = tap_offset(a, window_at(a, at, group * a->group_inputs), a->y.taps / 2, 0);
    if (a->plane <= 2 * rows) {
        const int first_image = (pixel + a->plane - 1) / a->plane;
        offset = first_image * a->image_step + group * a->group_inputs * a->channel_step;
        bytes = a->channel_step;
        runs *= (pixel + rows - 1) / a->plane + 1 - first_image;
    }
    if (a->channel_step == 1 || bytes * runs > CACHED_BLOCK_BYTES)
        runs = 0;
    return (upcoming_planes){input + offset, a->channel_step, bytes, runs, (runs + tiles - 1) / tiles};
}

__kernel void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                       const conv_arguments arguments)
{
    const conv_arguments *a = &arguments;
    staged_value block[BLOCK_VALUES + STAGING_SLACK] __attribute__((aligned(64)));
    int16 sums[(BLOCK_ROWS + 16) * PANEL_SIXTEENS];
    int row_sums[BLOCK_ROWS];
    patches gathered;

    const int group = get_group_id(2);
    const int panels = round_up(a->group_outputs, PANEL_COLUMNS) / PANEL_COLUMNS;
    const int first_panel = share_start(panels, 0, 0), end_panel = share_start(panels, 0, 1);
    const int tiles = round_up(a->pixels, TILE_ROWS) / TILE_ROWS;
    const int first_pixel = share_start(tiles, 1, 0) * TILE_ROWS;
    const int end_pixel = min(share_start(tiles, 1, 1) * TILE_ROWS, a->pixels);
    if (first_pixel >= end_pixel || first_panel >= end_panel)
        return;
    const blocking cut = blocking_for(a, end_pixel - first_pixel);
    find_extents(a, gathered.extents);
    for (int row = 0; row < BLOCK_ROWS; row++)
        gathered.order[row] = row;
    const extent *whole = &gathered.extents[INSIDE];
    const long panel_bytes = whole->rows * whole->segments * whole->words * (long)PANEL_WORD_BYTES;
    const packed_layer layer = open_layer(packed, (long)a->groups * panels * PANEL_COLUMNS);
    const uchar *weights = PLAIN(layer.weights) + (long)group * panels * panel_bytes;

    for (int pixel = first_pixel, rows; pixel < end_pixel; pixel += rows) {
        rows = gather(a, &cut, PLAIN(input), group, pixel, min(cut.rows, end_pixel - pixel), block, &gathered);
        if (layer.has_zero_points)
            sum_rows(a, &gathered, rows, row_sums);
        upcoming_planes planes = look_ahead_at_planes(a, PLAIN(input), group, pixel + rows, cut.rows,
                                                      max(rows / TILE_ROWS, 1) * (end_panel - first_panel));
        for (int index = first_panel; index < end_panel; index++) {
            const long term = ((long)group * panels + index) * PANEL_COLUMNS;
            const int columns = min(PANEL_COLUMNS, a->group_outputs - index * PANEL_COLUMNS);
            /* After its last block, a thread most likely takes the next share of the panels. */
            const int next = index + 1 == end_panel && pixel + rows < end_pixel ? first_panel : (index + 1) % panels;
            panel p = {.weights = weights + index * panel_bytes,
                       .offsets = (const vector *)PLAIN(layer.offsets + term),
                       .bytes = panel_bytes,
                       .columns = columns,
                       .ahead = weights + next * panel_bytes,
                       .ahead_end = weights + (next + 1) * panel_bytes,
                       .planes = &planes};
            if (index == first_panel && panels * panel_bytes <= CACHED_WEIGHT_BYTES && a->channel_step == 1)
                look_ahead_at_input(a, PLAIN(input), pixel + rows, rows, &p);
            const int first_channel = group * a->group_outputs + index * PANEL_COLUMNS;
            const strip s = {sums, pixel, rows, first_channel, columns, layer.multipliers + term};
            make_strip(a, &gathered, row_sums, &layer, term, &p, &s, output);
        }
    }
}
