/* An f32 matrix product for CPUs. The work-items form a grid over C, one for each core, and each packs its own
 * operands: a block of B for the second cache, then a few rows of A at a time, which sweep it in register tiles.
 * Defined by: clqi_product_element().
 * Options:    VECTOR (8 or 16 floats), TILE_ROWS, BLOCK_DEPTH, BLOCK_COLUMNS. */
#define LANES 16
#include "rounding/lines.h"

#define TILE_COLUMNS (2 * VECTOR)
#define A_STRIDE (BLOCK_DEPTH + PACKED_MARGIN)

#ifdef __x86_64__
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address))
#else
#define PREFETCH(address)
#endif

#if VECTOR == 16
typedef float16 vector;
#define vector_fma fused_multiply_add
#else
typedef float8 vector;
#if defined(__FMA__) && !__has_builtin(__builtin_elementwise_fma)
#define vector_fma __builtin_ia32_vfmaddps256
#elif defined(__FMA__)
#define vector_fma __builtin_elementwise_fma
#else
#define vector_fma fma
#endif
#endif
typedef vector __attribute__((aligned(4))) loose_vector;
#define VECTOR_AT(address) (*(__global loose_vector *)(address))

/* Copies `count` floats, and fills up with zeros to `padded`, a multiple of VECTOR. */
INLINE void copy_line(__global float *target, __global const float *source, int count, int padded)
{
    int i = 0;
    for (; i + VECTOR <= count; i += VECTOR)
        VECTOR_AT(target + i) = VECTOR_AT(source + i);
    for (; i < padded; i++)
        target[i] = i < count ? source[i] : 0.0f;
}

/* Panels of TILE_COLUMNS, each with a line for every k. A subtraction negates them. */
INLINE void pack_b(__global float *packed, __global const float *b, long stride, int depth, int columns, float sign)
{
    for (int k = 0; k < depth; k++, b += stride)
        for (int column = 0; column < columns; column += TILE_COLUMNS) {
            __global float *line = packed + column * depth + column + k * TILE_COLUMNS;
            __global const float *source = b + column;
            PREFETCH(source + 4 * stride);
            if (column + TILE_COLUMNS > columns) {
                copy_line(line, source, columns - column, TILE_COLUMNS);
                source = line;
            }
            VECTOR_AT(line) = sign * VECTOR_AT(source);
            VECTOR_AT(line + VECTOR) = sign * VECTOR_AT(source + VECTOR);
        }
}

/* A keeps the way that it lies, so packing only copies lines. */
INLINE void pack_a(__global float *packed, __global const float *a, long stride, int depth, int rows,
                   bool is_transposed)
{
    if (is_transposed) {
        for (int k = 0; k < depth; k++, a += stride) {
#pragma unroll
            for (int i = 0; i < PACKED_ROWS; i += 16)
                PREFETCH(a + 8 * stride + i);
            if (rows == PACKED_ROWS)
                copy_line(packed + k * PACKED_ROWS, a, PACKED_ROWS, PACKED_ROWS);
            else
                copy_line(packed + k * PACKED_ROWS, a, rows, PACKED_ROWS);
        }
        return;
    }
    for (int row = 0; row < (rows + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS; row++)
        copy_line(packed + row * A_STRIDE, a + row * stride, row < rows ? depth : 0, depth);
}

INLINE void multiply_tile(__global const float *a, int a_per_row, int a_per_k, __global const float *b, int depth,
                          __global float *c, long stride)
{
    vector sums[TILE_ROWS][2];
#pragma unroll
    for (int i = 0; i < TILE_ROWS; i++) {
        sums[i][0] = VECTOR_AT(c + i * stride);
        sums[i][1] = VECTOR_AT(c + i * stride + VECTOR);
        /* The chain starts from C, so the next tile must be in cache by its turn. */
#pragma unroll
        for (int j = 15; j < TILE_COLUMNS; j += 16)
            PREFETCH(c + i * stride + TILE_COLUMNS + j);
    }
#pragma unroll 4
    for (int k = 0; k < depth; k++, a += a_per_k, b += TILE_COLUMNS) {
        const vector low = VECTOR_AT(b), high = VECTOR_AT(b + VECTOR);
#pragma unroll
        for (int i = 0; i < TILE_ROWS; i++) {
            const vector left = a[i * a_per_row];
            sums[i][0] = vector_fma(left, low, sums[i][0]);
            sums[i][1] = vector_fma(left, high, sums[i][1]);
        }
    }
#pragma unroll
    for (int i = 0; i < TILE_ROWS; i++) {
        VECTOR_AT(c + i * stride) = sums[i][0];
        VECTOR_AT(c + i * stride + VECTOR) = sums[i][1];
    }
}

/* The part of a tile that is inside C, and at or above the diagonal, which starts at its column `diagonal`. */
INLINE void copy_part(__global float *target, long target_stride, __global const float *source, long source_stride,
                      int rows, int columns, long diagonal)
{
    for (int i = 0; i < rows; i++)
        for (long j = GREATER(diagonal + i, 0); j < columns; j++)
            target[i * target_stride + j] = source[i * source_stride + j];
}

/* One strip of tiles. A tile on an edge is worked on in `spare`. */
static __attribute__((noinline)) void multiply_strip(__global const float *a, bool is_transposed,
                                                     __global const float *b, int depth, __global float *c, long stride,
                                                     int rows, int columns, long diagonal, __global float *spare)
{
    for (int column = (int)GREATER(diagonal, 0) / TILE_COLUMNS * TILE_COLUMNS; column < columns;
         column += TILE_COLUMNS) {
        const int width = LESSER(columns - column, TILE_COLUMNS);
        const bool is_whole = rows == TILE_ROWS && width == TILE_COLUMNS && diagonal + TILE_ROWS - 1 <= column;
        if (!is_whole) {
            for (int i = 0; i < TILE_ROWS; i++)
                copy_line(spare + i * TILE_COLUMNS, c, 0, TILE_COLUMNS);
            copy_part(spare, TILE_COLUMNS, c + column, stride, rows, width, diagonal - column);
        }
        __global float *tile = is_whole ? c + column : spare;
        __global const float *panel = b + column * depth + column;
        if (is_transposed)
            multiply_tile(a, 1, PACKED_ROWS, panel, depth, tile, is_whole ? stride : TILE_COLUMNS);
        else
            multiply_tile(a, A_STRIDE, 1, panel, depth, tile, is_whole ? stride : TILE_COLUMNS);
        if (!is_whole)
            copy_part(c + column, stride, spare, TILE_COLUMNS, rows, width, diagonal - column);
    }
}

INLINE long divide_up(long a, long b)
{
    return (a + b - 1) / b;
}

SINGLE_ITEM_KERNEL void matmul(__global const float *a, __global const float *b, __global float *c,
                               __global float *scratch, product_arguments problem)
{
    const long across = get_global_size(0), down = get_global_size(1);
    __global float *packed_b =
        scratch + (get_global_id(1) * across + get_global_id(0)) * (BLOCK_COLUMNS + 2 * PACKED_ROWS) * A_STRIDE;
    __global float *packed_a = packed_b + BLOCK_COLUMNS * A_STRIDE;
    __global float *spare = packed_a + PACKED_ROWS * A_STRIDE;
    const bool is_transposed = problem.a_is_transposed;

    /* Blocks are of even size, so that the work-items finish together. */
    const long blocks = divide_up(divide_up(problem.columns, BLOCK_COLUMNS), across) * across;
    const long block_columns = divide_up(divide_up(problem.columns, blocks), TILE_COLUMNS) * TILE_COLUMNS;
    const long block_depth = divide_up(problem.depth, divide_up(problem.depth, BLOCK_DEPTH));
    for (long column = get_global_id(0) * block_columns; column < problem.columns; column += across * block_columns) {
        const int columns = (int)LESSER(problem.columns - column, block_columns);
        const long height = problem.is_upper ? LESSER(problem.rows, column + columns) : problem.rows;
        const long share = divide_up(divide_up(height, down), TILE_ROWS) * TILE_ROWS;
        /* The share with the diagonal has less to do, so the work-items take turns at it. */
        const long first_row = (get_global_id(1) + column / block_columns / across) % down * share;
        const long end_row = LESSER(first_row + share, height);
        for (long k = 0; k < problem.depth && first_row < end_row; k += block_depth) {
            const int depth = (int)LESSER(problem.depth - k, block_depth);
            pack_b(packed_b, b + index_in(problem.b, k, column), problem.b.stride, depth, columns,
                   problem.subtracts ? -1.0f : 1.0f);
            for (long row = first_row; row < end_row; row += PACKED_ROWS) {
                const int rows = (int)LESSER(end_row - row, PACKED_ROWS);
                pack_a(packed_a, a + (is_transposed ? index_in(problem.a, k, row) : index_in(problem.a, row, k)),
                       problem.a.stride, depth, rows, is_transposed);
                for (int i = 0; i < rows; i += TILE_ROWS)
                    multiply_strip(packed_a + i * (is_transposed ? 1 : A_STRIDE), is_transposed, packed_b, depth,
                                   c + index_in(problem.c, row + i, column), problem.c.stride,
                                   LESSER(rows - i, TILE_ROWS), columns,
                                   problem.is_upper ? row + i - column : -TILE_ROWS, spare);
            }
        }
    }
}
