/* Rounding with error feedback, and the weighted search, on the grids of any format.
 *
 * Weights are transposed here: a line is one of the matrix's columns, and a lane one of its rows. */
#ifndef CLQI_REFERENCE_FEEDBACK_H
#define CLQI_REFERENCE_FEEDBACK_H

#include "reference/cholesky.h"

typedef enum clqi_level_kind {
    CLQI_LEVELS_INTEGER,   /* low..high; the code is the level less `low` */
    CLQI_LEVELS_MINIFLOAT, /* up to `high`; the code is the float's bits */
    CLQI_LEVELS_TABLE,     /* the code is an index; a tie goes to the lower entry */
} clqi_level_kind;

typedef struct clqi_levels {
    uint32_t kind;
    float low, high;
    int32_t bits, mantissa_bits, min_exponent; /* of a minifloat */
    float table[16];                           /* never falling */
} clqi_levels;

/* Each run of columns in each row has one or more candidate grids, whose values are step * level - offset. Their array
 * holds the steps as [candidates, runs, lanes], and then any offsets likewise. A step may be zero or negative. */
typedef struct clqi_grids {
    int64_t candidates, runs, lanes;
    uint32_t has_offsets;
    uint32_t unused;
    clqi_levels levels;
} clqi_grids;

static inline int64_t clqi_step_count(const clqi_grids *grids)
{
    return grids->candidates * grids->runs * grids->lanes;
}

/* The weighted squared error of every candidate, with each value rounded to nearest. */
typedef struct clqi_weighted_search {
    clqi_grids grids;
    int64_t columns, run_columns; /* the last run may be short */
    int64_t stride;
} clqi_weighted_search;

typedef struct clqi_search_arrays {
    const float *values;
    const uint32_t *line_of_column;
    const float *column_weights;
    const float *grids;
} clqi_search_arrays;

/* `index` counts as the steps do. */
float clqi_candidate_error(const clqi_weighted_search *problem, const clqi_search_arrays *arrays, int64_t index);

/* Rounds `count` lines, from `first_line` downwards. With several candidates, each `run_lines` of them are one run,
 * which is rounded on each candidate in turn and keeps the first that costs least. Otherwise `run_lines` is `count`. */
typedef struct clqi_feedback {
    clqi_grids grids;
    int64_t first_line, count, run_lines;
    int64_t factor_stride, stride;
} clqi_feedback;

typedef struct clqi_feedback_arrays {
    const float *factor;
    const float *weights;
    const float *sums; /* the weights, plus the feedback from the lines before this panel */
    const uint32_t *run_of_line;
    const float *grids;
} clqi_feedback_arrays;

/* In the order of rounding. */
typedef struct clqi_rounded_lane {
    float errors[CLQI_PANEL]; /* the weight less its code's value */
    uint8_t codes[CLQI_PANEL];
    uint8_t choices[CLQI_PANEL];
} clqi_rounded_lane;

void clqi_round_lane(const clqi_feedback *problem, const clqi_feedback_arrays *arrays, int64_t lane,
                     clqi_rounded_lane *result);

/* Turns lines of codes into the rows layout. */
typedef struct clqi_code_packing {
    int64_t rows, columns, stride;
    uint32_t code_bits;    /* 2 to 8 */
    uint32_t flipped_bits; /* of each code */
} clqi_code_packing;

uint8_t clqi_packed_byte(const clqi_code_packing *problem, const uint8_t *codes, const uint32_t *line_of_column,
                         int64_t row, int64_t byte);

#endif
