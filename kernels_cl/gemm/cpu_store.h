/* From a strip of sums, a panel wide, to the output. */
#define FINISH_LANES 16
#include "conv/finish.h"
#include "gemm/cpu_multiply.h"

#define PANEL_SIXTEENS (PANEL_COLUMNS / 16)

typedef struct strip {
    int16 *sums;
    int first_pixel, rows;
    int first_channel, columns;
    __global const float *multipliers;
} strip;

INLINE void correct_strip(const strip *s, __global const int *zero_points, const int *row_sums)
{
    for (int row = 0; row < s->rows; row++) {
        for (int i = 0; i < PANEL_SIXTEENS; i++) {
            int16 *sums = &s->sums[row * PANEL_SIXTEENS + i];
            *sums = remove_zero_points(*sums, ((__global const int16 *)zero_points)[i], row_sums[row]);
        }
    }
}

static __attribute__((noinline)) void store_channels_last(const conv_arguments *restrict a, const strip *restrict s,
                                                          __global uchar *restrict output)
{
    const long channels = a->groups * a->group_outputs;
    long index = s->first_pixel * channels + s->first_channel;
    for (int row = 0; row < s->rows; row++, index += channels) {
        for (int i = 0; 16 * i < s->columns; i++) {
            const float16 multipliers = ((__global const float16 *)s->multipliers)[i];
            store_outputs(a, output, index + 16 * i, 1, s->columns - 16 * i,
                          finish(a, s->sums[row * PANEL_SIXTEENS + i], multipliers));
        }
    }
}

/* Four rounds of parting even lanes from odd ones transpose 16 x 16. */
INLINE void transpose(const int16 *sums, int16 *columns)
{
#pragma unroll
    for (int i = 0; i < 16; i++)
        columns[i] = sums[i * PANEL_SIXTEENS];
#pragma unroll
    for (int round = 0; round < 4; round++) {
        int16 parted[16];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            parted[i] = (int16)(columns[2 * i].even, columns[2 * i + 1].even);
            parted[i + 8] = (int16)(columns[2 * i].odd, columns[2 * i + 1].odd);
        }
#pragma unroll
        for (int i = 0; i < 16; i++)
            columns[i] = parted[i];
    }
}

/* From rows of bytes, a vector apart. */
INLINE void store_planar_bytes(const conv_arguments *a, const strip *s, __global uchar *output)
{
    for (int row = 0; row < s->rows;) {
        const int pixel = s->first_pixel + row;
        const int count = min(s->rows - row, a->plane - pixel % a->plane);
        pixels_to_planes((const uchar *)s->sums + row * VECTOR_BYTES, count, s->columns,
                         PLAIN(output) + output_index(a, pixel, s->first_channel), a->plane);
        row += count;
    }
}

/* Reads up to 15 rows past the strip. */
static __attribute__((noinline)) void store_planar(const conv_arguments *restrict a, const strip *restrict s,
                                                   __global uchar *restrict output)
{
    for (int row = 0; row < s->rows;) {
        const int pixel = s->first_pixel + row;
        const int count = min(min(16, s->rows - row), a->plane - pixel % a->plane);
        long index = output_index(a, pixel, s->first_channel);
        for (int column = 0; column < s->columns; column += 16) {
            int16 columns[16];
            transpose(s->sums + row * PANEL_SIXTEENS + column / 16, columns);
            for (int i = 0; i < min(16, s->columns - column); i++, index += a->plane)
                store_outputs(a, output, index, 1, count, finish(a, columns[i], s->multipliers[column + i]));
        }
        row += count;
    }
}
