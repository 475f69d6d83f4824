/* The register tile: up to six rows of patches times one panel of weights. */
#include "gemm/cpu_patches.h"

#define TILE_VECTORS (VECTOR_BYTES / 16)
#define PANEL_COLUMNS (TILE_VECTORS * LANES)
#define PANEL_WORD_BYTES (PANEL_COLUMNS * WORD_VALUES)

/* Weights stay bytes in memory even without VNNI: a GEMM of few rows is bound by reading them. */
INLINE vector load_weights(const uchar *word, int index)
{
#if VNNI
    return ((const vector *)word)[index];
#else
    typedef char narrow __attribute__((ext_vector_type(2 * LANES)));
    typedef short wide __attribute__((ext_vector_type(2 * LANES)));
    return __builtin_astype(__builtin_convertvector(((const narrow *)word)[index], wide), vector);
#endif
}

INLINE vector dot_words(vector sums, vector values, vector weights)
{
#if VNNI
    return dot_bytes(sums, values, weights);
#else
    return dot_shorts(sums, values, weights);
#endif
}

/* Planar input that the next block needs. Each tile fetches a few runs of it. */
typedef struct upcoming_planes {
    const uchar *next;
    long step;
    int bytes, left, each_tile;
} upcoming_planes;

INLINE void fetch_planes(upcoming_planes *planes)
{
    for (int turns = min(planes->left, planes->each_tile); turns > 0; turns--, planes->left--) {
#pragma nounroll
        for (int at = 0; at < planes->bytes; at += 64)
            __builtin_prefetch(planes->next + at, 0, 2);
        planes->next += planes->step;
    }
}

typedef struct panel {
    const uchar *weights;
    const vector *offsets;
    long bytes;
    int columns;                    /* that are real */
    const uchar *ahead, *ahead_end; /* what is needed next, which each tile fetches a part of */
    upcoming_planes *planes;
} panel;

/* Where rows of sums go: as they are, or as bytes if there are multipliers. */
typedef struct destination {
    uchar *first;
    long row_step;
    __global const float *multipliers;
    const byte_range *range;
} destination;

/* The compiler unrolls before it inlines, so a loop needs a bound that is constant even then. */
#define foreach(index, count, most) _Pragma("unroll") for (int index = 0; index < (most); index++) if (index < (count))

INLINE void store_row_bytes(uchar *target, vector bytes, int columns)
{
#if TILE_VECTORS == 4
    store_first(target, bytes.s048c159d26ae37bf, columns);
#else
    const vector ordered = bytes.s04150415;
    if (columns == PANEL_COLUMNS)
        *(unaligned_int4 *)target = ordered.lo;
    else
        store_first(target, ordered, columns);
#endif
}

/* Multiplies the `part` of the patches of the rows in `order`. `rows` and `vectors` are constants, so the sums stay in
 * registers. */
INLINE void multiply_tile(const int *order, const patches *block, const extent *part, const panel *p,
                          const destination *to, const int rows, const int vectors)
{
    vector sums[TILE_ROWS][TILE_VECTORS];
    const uchar *starts[TILE_ROWS];
    foreach (r, rows, TILE_ROWS) {
        starts[r] = block->starts[order[r]];
        foreach (v, vectors, TILE_VECTORS)
            sums[r][v] = p->offsets[v];
    }
    const extent *whole = &block->extents[INSIDE];
    const uchar *ahead = p->ahead;
    int ky = part->first_row, segment = part->first_segment;
    do {
        const uchar *word =
            p->weights + ((ky * whole->segments + segment) * whole->words + part->first_word) * (long)PANEL_WORD_BYTES;
        long at = ky * block->row_step + segment * block->segment_step + 4 * part->first_word;
        const long end = at + 4 * part->words;
#pragma nounroll
        do {
            vector weights[TILE_VECTORS];
            foreach (v, vectors, TILE_VECTORS)
                weights[v] = load_weights(word, v);
            if (rows >= TILE_ROWS - 1)
                __builtin_prefetch(ahead, 0, 2);
            foreach (r, rows, TILE_ROWS) {
                const vector values = *(const unaligned_word *)(starts[r] + at);
                foreach (v, vectors, TILE_VECTORS)
                    sums[r][v] = dot_words(sums[r][v], values, weights[v]);
            }
            at += 4;
            ahead += PANEL_WORD_BYTES / 8;
            word += PANEL_WORD_BYTES;
        } while (at != end);
        if (++segment == part->first_segment + part->segments) {
            segment = part->first_segment;
            ky++;
        }
    } while (ky < part->first_row + part->rows);
    if (to->multipliers) {
        foreach (r, rows, TILE_ROWS)
            store_row_bytes(to->first + order[r] * to->row_step,
                            requantize(sums[r], vectors, to->multipliers, to->range), p->columns);
        return;
    }
    foreach (r, rows, TILE_ROWS)
        foreach (v, vectors, TILE_VECTORS)
            store_vector(to->first + order[r] * to->row_step + v * VECTOR_BYTES, sums[r][v]);
}

/* A narrow panel has only tiles of full height, so a lower one repeats its last row. */
INLINE void multiply_narrow_tile(const int *order, int rows, const patches *block, const extent *part, const panel *p,
                                 const destination *to)
{
    int repeated[TILE_ROWS];
    foreach (r, TILE_ROWS, TILE_ROWS)
        repeated[r] = order[min(r, rows - 1)];
    if (p->columns <= LANES || TILE_VECTORS == 2)
        multiply_tile(repeated, block, part, p, to, TILE_ROWS, 1);
    else if (p->columns <= 2 * LANES)
        multiply_tile(repeated, block, part, p, to, TILE_ROWS, 2);
    else
        multiply_tile(repeated, block, part, p, to, TILE_ROWS, 3);
}

/* Writes a row for each of the block's. Rows of sums need room for PANEL_COLUMNS, though only the real are sure to be
 * set. */
static __attribute__((noinline)) void multiply_block(const patches *restrict block, panel *restrict p,
                                                     const destination *restrict to)
{
    for (int region = 0, row = 0; region < REGIONS; region++) {
        const extent *part = &block->extents[region];
        for (int left; (left = block->region_ends[region] - row) > 0;) {
            /* Low tiles are slow, so the last two share what is left. */
            const int rows = left <= TILE_ROWS ? left : min((left + 1) / 2, TILE_ROWS);
            const int *order = block->order + row;
            if (p->columns <= PANEL_COLUMNS - LANES && rows > 2)
                multiply_narrow_tile(order, rows, block, part, p, to);
            else if (rows == 6)
                multiply_tile(order, block, part, p, to, 6, TILE_VECTORS);
            else if (rows == 5)
                multiply_tile(order, block, part, p, to, 5, TILE_VECTORS);
            else if (rows == 4)
                multiply_tile(order, block, part, p, to, 4, TILE_VECTORS);
            else if (rows == 3)
                multiply_tile(order, block, part, p, to, 3, TILE_VECTORS);
            else if (rows == 2)
                multiply_tile(order, block, part, p, to, 2, TILE_VECTORS);
            else
                multiply_tile(order, block, part, p, to, 1, TILE_VECTORS);
            if (p->ahead + p->bytes / 8 < p->ahead_end)
                p->ahead += p->bytes / 8;
            fetch_planes(p->planes);
            row += rows;
        }
    }
}
