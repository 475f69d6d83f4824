/* The register tile: up to six rows of patches times one panel of weights. */
#include "gemm/cpu_patches.h"

#define TILE_ROWS 6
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

typedef struct panel {
    const uchar *weights;
    const vector *offsets;
    long bytes, segment_bytes;
    int vectors;                    /* that hold real columns */
    const uchar *ahead, *ahead_end; /* what is needed next, which each tile fetches a part of */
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

/* `rows` and `vectors` are constants, so the sums stay in registers. */
INLINE void multiply_tile(int first_row, const patches *block, const panel *p, const destination *to, const int rows,
                          const int vectors)
{
    vector sums[TILE_ROWS][TILE_VECTORS];
    const uchar *starts[TILE_ROWS];
    foreach (r, rows, TILE_ROWS) {
        starts[r] = block->starts[first_row + r];
        foreach (v, vectors, TILE_VECTORS)
            sums[r][v] = p->offsets[v];
    }
    const long word_step = block->word_step;
    const uchar *word = p->weights;
    const uchar *ahead = p->ahead;
    do {
        const uchar *end = word + p->segment_bytes;
        long at = 0;
#pragma nounroll
        do {
            vector weights[TILE_VECTORS];
            foreach (v, vectors, TILE_VECTORS)
                weights[v] = load_weights(word, v);
            if (rows == TILE_ROWS)
                __builtin_prefetch(ahead, 0, 2);
            foreach (r, rows, TILE_ROWS) {
                const vector values = *(const unaligned_word *)(starts[r] + at);
                foreach (v, vectors, TILE_VECTORS)
                    sums[r][v] = dot_words(sums[r][v], values, weights[v]);
            }
            at += word_step;
            ahead += PANEL_WORD_BYTES / 8;
            word += PANEL_WORD_BYTES;
        } while (word != end);
        foreach (r, rows, TILE_ROWS)
            starts[r] += block->segment_steps[first_row + r];
    } while (word != p->weights + p->bytes);
#if TILE_VECTORS == 4
    if (vectors == TILE_VECTORS && to->multipliers) {
        foreach (r, rows, TILE_ROWS)
            store_vector(to->first + r * to->row_step,
                         requantize(sums[r], to->multipliers, to->range).s048c159d26ae37bf);
        return;
    }
#endif
    foreach (r, rows, TILE_ROWS)
        foreach (v, vectors, TILE_VECTORS)
            store_vector(to->first + r * to->row_step + v * VECTOR_BYTES, sums[r][v]);
}

/* Writes rows of PANEL_COLUMNS sums, of which only the real columns are sure to be set. */
static __attribute__((noinline)) void multiply_rows(const patches *restrict block, int first_row, int rows,
                                                    panel *restrict p, const destination *restrict given)
{
    destination to = *given;
    while (rows > 0) {
        const int taken = rows >= TILE_ROWS ? TILE_ROWS : rows >= 4 ? 4 : min(rows, 2);
        if (taken == TILE_ROWS && p->vectors == 1)
            multiply_tile(first_row, block, p, &to, TILE_ROWS, 1);
        else if (taken == TILE_ROWS && p->vectors == 2 && TILE_VECTORS > 2)
            multiply_tile(first_row, block, p, &to, TILE_ROWS, 2);
        else if (taken == TILE_ROWS)
            multiply_tile(first_row, block, p, &to, TILE_ROWS, TILE_VECTORS);
        else if (taken == 4)
            multiply_tile(first_row, block, p, &to, 4, TILE_VECTORS);
        else if (taken == 2)
            multiply_tile(first_row, block, p, &to, 2, TILE_VECTORS);
        else
            multiply_tile(first_row, block, p, &to, 1, TILE_VECTORS);
        if (p->ahead + p->bytes / 8 < p->ahead_end)
            p->ahead += p->bytes / 8;
        first_row += taken;
        rows -= taken;
        to.first += taken * to.row_step;
    }
}
