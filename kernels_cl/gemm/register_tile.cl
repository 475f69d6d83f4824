/* Integer GEMM and convolution for x86. A work-item takes a share of the pixels and of the panels of one group. It
 * gathers the patches of a block of pixels on its stack, and multiplies them by each panel in turn.
 * Defined by: reference/convolution.c, bit for bit.
 * Options:    VECTOR_BYTES, VNNI, BLOCK_ROWS (a multiple of 6).
 * Assumes:    a depth of at most CONV_CPU_MAX_DEPTH. */
#include "gemm/cpu_store.h"

#define BLOCK_BYTES (TILE_ROWS * CONV_CPU_MAX_DEPTH * 2)
#define CACHED_BLOCK_BYTES (288 << 10)
#define PLANAR_STRIP_ROWS 48 /* whole tiles, and whole transposes */

typedef enum source {
    IN_PLACE,
    ROWS,
    INTERLEAVED,
} source;

INLINE source source_of(const conv_arguments *a)
{
    if (a->channel_step != 1)
        return INTERLEAVED;
    return VNNI && a->is_matrix && !a->input_flip && a->depth % WORD_VALUES == 0 ? IN_PLACE : ROWS;
}

/* Planar input that is too deep to interleave: correct, and no more. */
INLINE void gather_values(const conv_arguments *a, const uchar *input, int group, int first_pixel, int rows,
                          uchar *block)
{
    for (int row = 0; row < rows; row++) {
        patch_value *target = (patch_value *)(block + row * gathered_row_bytes(a));
        const window w = window_at(a, place_of(a, first_pixel + row), group * a->group_inputs);
        for (int k = 0; k < a->depth; k++) {
            const int tap = k / a->group_inputs, ky = tap / a->x.taps, kx = tap % a->x.taps;
            const long offset = tap_offset(a, w, ky, kx) + k % a->group_inputs * a->channel_step;
            target[k] = has_tap(a, w, ky, kx) ? input[offset] ^ a->input_flip : a->input_zero_point;
        }
    }
}

INLINE patches gather(const conv_arguments *a, const uchar *input, int group, int first_pixel, int rows, uchar *block)
{
    const source from = source_of(a);
    if (from == IN_PLACE)
        return (patches){input + first_pixel * a->x.step + group * a->group_inputs, a->x.step, 4};
    if (from == INTERLEAVED && interleaved_word_step(rows) * words_in_row(a) <= BLOCK_BYTES) {
        gather_interleaved(a, input, group, first_pixel, rows, block);
        return (patches){block, 4, interleaved_word_step(rows)};
    }
    if (from == ROWS)
        gather_rows(a, input, group, first_pixel, rows, block);
    else
        gather_values(a, input, group, first_pixel, rows, block);
    return (patches){block, gathered_row_bytes(a), 4};
}

INLINE int rows_in_block(const conv_arguments *a)
{
    const int fitting = CACHED_BLOCK_BYTES / gathered_row_bytes(a) / TILE_ROWS * TILE_ROWS;
    const bool is_streamed = a->group_outputs <= PANEL_COLUMNS && !a->planar_output && source_of(a) != INTERLEAVED;
    return clamp(fitting, TILE_ROWS, is_streamed ? 2 * TILE_ROWS : BLOCK_ROWS);
}

/* The start of share `index` of `count` units, along one dimension of the launch. */
INLINE int share_start(int count, int dimension, int index)
{
    return (int)((long)count * (long)(get_group_id(dimension) + index) / (long)get_num_groups(dimension));
}

__kernel void convolve(__global const uchar *input, __global const int *packed, __global uchar *output,
                       const conv_arguments arguments)
{
    const conv_arguments *a = &arguments;
    uchar block[BLOCK_BYTES + PATCH_SLACK] __attribute__((aligned(64)));
    int16 sums[(PLANAR_STRIP_ROWS + 16) * PANEL_SIXTEENS];
    int row_sums[BLOCK_ROWS];

    const int group = get_group_id(2);
    const int panels = round_up(a->group_outputs, PANEL_COLUMNS) / PANEL_COLUMNS;
    const int first_panel = share_start(panels, 1, 0), end_panel = share_start(panels, 1, 1);
    const int tiles = round_up(a->pixels, TILE_ROWS) / TILE_ROWS;
    const int end_pixel = min(share_start(tiles, 0, 1) * TILE_ROWS, a->pixels);
    const int block_rows = rows_in_block(a);
    const int strip_rows = a->planar_output ? PLANAR_STRIP_ROWS : TILE_ROWS;
    const long panel_bytes = words_in_row(a) * (long)PANEL_WORD_BYTES;
    const packed_layer layer = open_layer(packed, (long)a->groups * panels * PANEL_COLUMNS);

    for (int pixel = share_start(tiles, 0, 0) * TILE_ROWS; pixel < end_pixel; pixel += block_rows) {
        const int rows = min(block_rows, end_pixel - pixel);
        const patches gathered = gather(a, PLAIN(input), group, pixel, rows, block);
        if (layer.has_zero_points)
            sum_rows(a, &gathered, rows, row_sums);
        for (int index = first_panel; index < end_panel; index++) {
            const long number = (long)group * panels + index;
            const long term = number * PANEL_COLUMNS;
            const int columns = min(PANEL_COLUMNS, a->group_outputs - index * PANEL_COLUMNS);
            const uchar *weights = PLAIN(layer.weights) + number * panel_bytes;
            const uchar *next = weights + (index + 1 < end_panel ? 1 : first_panel - index) * panel_bytes;
            panel p = {weights, (const vector *)PLAIN(layer.offsets + term), words_in_row(a),
                       (columns + LANES - 1) / LANES, next};
            for (int row = 0; row < rows; row += strip_rows) {
                const strip s = {sums,
                                 pixel + row,
                                 min(strip_rows, rows - row),
                                 group * a->group_outputs + index * PANEL_COLUMNS,
                                 columns,
                                 layer.multipliers + term};
                multiply_rows(&gathered, row, s.rows, &p, next + panel_bytes / 8 * 7, (vector *)sums);
                if (layer.has_zero_points)
                    correct_strip(&s, layer.zero_points + term, row_sums + row);
                if (a->planar_output)
                    store_planar(a, &s, output);
                else
                    store_channels_last(a, &s, output);
            }
        }
    }
}
