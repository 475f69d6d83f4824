/* Fitting a grid to one run of a block, as if its step and offset could be any numbers. */
#ifndef CLQI_REFERENCE_GGUF_RUN_FIT_H
#define CLQI_REFERENCE_GGUF_RUN_FIT_H

#include "reference/gguf/blocks.h"

/* The block is scaled so that its largest magnitude is near 2^20, and what is then below 1 counts as 0. So no number
 * in the search is subnormal, and devices that flush those give the same bits. */
enum {
    CLQI_GGUF_SCALED_EXPONENT = 20,
    CLQI_GGUF_LEAST_EXTENT = 256, /* a run that is narrower is given this width */
};

typedef struct clqi_gguf_run {
    float values[CLQI_GGUF_MAX_RUN_VALUES];
    float weights[CLQI_GGUF_MAX_RUN_VALUES];
} clqi_gguf_run;

/* A grid, and how the error grows when it is moved and the codes stay. */
typedef struct clqi_gguf_fit {
    clqi_gguf_grid grid;
    float mean_level;       /* the offset should move by this much for each unit that the step moves */
    float step_curvature;   /* the error's growth for a unit move of the step, squared, if the offset does so */
    float offset_curvature; /* the same for a move of the offset alone */
} clqi_gguf_fit;

clqi_gguf_fit clqi_gguf_fit_run(const clqi_gguf_type *type, const clqi_gguf_run *run);

/* The weighted squared error of the run's nearest codes on `grid`. */
float clqi_gguf_run_error(const clqi_gguf_type *type, const clqi_gguf_run *run, clqi_gguf_grid grid);

void clqi_gguf_encode_run(const clqi_gguf_type *type, const clqi_gguf_run *run, clqi_gguf_grid grid, int32_t *codes);

#endif
