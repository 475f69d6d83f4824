/* What the tiled GPU kernels share. A work-group makes TILE_ROWS x TILE_COLUMNS outputs, 64 products at a step. Each
 * work-item fetches its chunks of the next step into registers while the group multiplies this one from local memory.
 * Options: TILE_COLUMNS (64 or 128). */
#define FINISH_LANES 4
#include "conv/finish.h"
#include "gemm/gpu_patches.h"

#define TILE_ROWS CONV_GPU_TILE_ROWS
#define STEP_CHUNKS (CONV_GPU_TILE_DEPTH / 16)
#define FETCH_ROWS (CONV_GPU_GROUP / STEP_CHUNKS) /* that the group fetches at once */
#define INPUT_FETCHES (TILE_ROWS / FETCH_ROWS)
#define WEIGHT_FETCHES (TILE_COLUMNS / FETCH_ROWS)

/* The vectorizer of Intel's CPU runtime mixes up the work-items of these kernels, or stores past its stack. */
#ifdef cl_intel_vec_len_hint
#define TILED_KERNEL __kernel __attribute__((reqd_work_group_size(CONV_GPU_GROUP, 1, 1), intel_vec_len_hint(1)))
#else
#define TILED_KERNEL __kernel __attribute__((reqd_work_group_size(CONV_GPU_GROUP, 1, 1)))
#endif

/* A GPU keeps an array in registers only if its loops are unrolled. A CPU would only compile for longer. */
#if defined(__x86_64__) || defined(__aarch64__) || defined(cl_intel_vec_len_hint)
#define UNROLL_ON_GPU _Pragma("nounroll")
#else
#define UNROLL_ON_GPU _Pragma("unroll")
#endif

typedef struct tile {
    int first_pixel, group, first_column;
    long first_term;
    int row_chunks; /* in a column's weights */
    packed_layer layer;
} tile;

INLINE tile open_tile(const conv_arguments *a, __global const int *packed, int first_pixel, int columns)
{
    const int padded = round_up(a->group_outputs, TILE_COLUMNS);
    const long first_term = get_group_id(1) * (long)columns;
    return (tile){first_pixel,
                  first_term / padded,
                  first_term % padded,
                  first_term,
                  round_up(a->depth, CONV_GPU_TILE_DEPTH) / 16,
                  open_layer(packed, (long)a->groups * padded)};
}

/* One work-item's part in fetching. */
typedef struct fetcher {
    int row, chunk;
    window windows[INPUT_FETCHES];
    uint4 inputs[INPUT_FETCHES], weights[WEIGHT_FETCHES];
    int row_sums[INPUT_FETCHES];
} fetcher;

/* Rows past the last pixel repeat it, and are not stored. */
INLINE void open_fetcher(fetcher *f, const conv_arguments *a, const tile *t)
{
    f->row = get_local_id(0) / STEP_CHUNKS;
    f->chunk = get_local_id(0) % STEP_CHUNKS;
#pragma unroll
    for (int i = 0; i < INPUT_FETCHES; i++) {
        const int pixel = min(t->first_pixel + f->row + i * FETCH_ROWS, a->pixels - 1);
        f->windows[i] = window_at(a, place_of(a, pixel), t->group * a->group_inputs);
        f->row_sums[i] = 0;
    }
}

INLINE void fetch_weights(fetcher *f, const tile *t, int column, int first_chunk)
{
    __global const uint4 *weights = (__global const uint4 *)t->layer.weights + first_chunk + f->chunk;
#pragma unroll
    for (int i = 0; i < WEIGHT_FETCHES; i++)
        f->weights[i] = weights[(t->first_term + column + i * FETCH_ROWS) * t->row_chunks];
}

INLINE void fetch_inputs(fetcher *f, const conv_arguments *a, __global const uchar *input, int first_chunk)
{
    const cursor at = cursor_at(a, 16 * (first_chunk + f->chunk));
#pragma unroll
    for (int i = 0; i < INPUT_FETCHES; i++)
        f->inputs[i] = load_chunk(a, input, f->windows[i], at);
}

/* Weight zero points multiply the sum of each row. */
INLINE void add_to_row_sums(fetcher *f, const tile *t)
{
#pragma unroll
    for (int i = 0; i < INPUT_FETCHES; i++)
        if (t->layer.has_zero_points)
            f->row_sums[i] = dot_chunks(f->inputs[i], 0x01010101U, f->row_sums[i]);
}

/* A row's sum is in four parts, one from each of its fetchers. A barrier must follow. */
INLINE void stage_row_sums(const fetcher *f, __local uint *parts)
{
#pragma unroll
    for (int i = 0; i < INPUT_FETCHES; i++)
        parts[(f->row + i * FETCH_ROWS) * STEP_CHUNKS + f->chunk] = f->row_sums[i];
}

INLINE int row_sum_of(__local const uint *parts, int row)
{
    const uint4 four = vload4(row, parts);
    return as_int(four.x + four.y + four.z + four.w);
}

/* Finishes and stores four neighbouring columns of one row of the tile. */
INLINE void store_four(const conv_arguments *a, const tile *t, __global uchar *output, int row, int column, int4 sums,
                       int row_sum)
{
    const int pixel = t->first_pixel + row, count = a->group_outputs - t->first_column - column;
    if (pixel >= a->pixels || count <= 0)
        return;
    const long four = (t->first_term + column) / 4;
    sums = add_wrapping(sums, ((__global const int4 *)t->layer.offsets)[four]);
    sums = remove_zero_points(sums, ((__global const int4 *)t->layer.zero_points)[four], row_sum);
    const int channel = t->group * a->group_outputs + t->first_column + column;
    store_outputs(a, output, output_index(a, pixel, channel), output_channel_step(a), count,
                  finish(a, sums, ((__global const float4 *)t->layer.multipliers)[four]));
}

/* For a GEMM of a few rows, which is bound by reading the weights: 32 work-items share each column. */
TILED_KERNEL void convolve_few_rows(__global const uchar *input, __global const int *packed, __global uchar *output,
                                    const conv_arguments arguments)
{
    enum {
        COLUMNS = CONV_GPU_GROUP / CONV_GPU_ROW_LANES
    };
    __local int2 parts[COLUMNS][CONV_GPU_ROW_LANES + 1];
    const conv_arguments *a = &arguments;
    const tile t = open_tile(a, packed, get_group_id(0), COLUMNS);
    const int column = get_local_id(0) / CONV_GPU_ROW_LANES, lane = get_local_id(0) % CONV_GPU_ROW_LANES;
    const window w = window_at(a, place_of(a, t.first_pixel), t.group * a->group_inputs);
    __global const uint4 *weights = (__global const uint4 *)t.layer.weights + (t.first_term + column) * t.row_chunks;

    int sum = 0, row_sum = 0;
    for (int chunk = lane; chunk < t.row_chunks && t.first_column < a->group_outputs; chunk += CONV_GPU_ROW_LANES) {
        const uint4 values = load_chunk(a, input, w, cursor_at(a, 16 * chunk));
        sum = dot_chunks(values, weights[chunk], sum);
        row_sum = dot_chunks(values, 0x01010101U, row_sum);
    }
    parts[column][lane] = (int2)(sum, row_sum);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int first = 4 * get_local_id(0);
    if (first >= COLUMNS)
        return;
    int4 sums = 0;
    uint whole_row_sum = 0;
#pragma unroll 4
    for (int i = 0; i < CONV_GPU_ROW_LANES; i++) {
        sums = add_wrapping(
            sums, (int4)(parts[first][i].x, parts[first + 1][i].x, parts[first + 2][i].x, parts[first + 3][i].x));
        whole_row_sum += parts[first][i].y;
    }
    store_four(a, &t, output, 0, first, sums, as_int(whole_row_sum));
}
