/* One side of a comparison: a tensor file or a model, read as the values that it stands for. */
#ifndef CLQI_JOBS_COMPARE_SIDE_H
#define CLQI_JOBS_COMPARE_SIDE_H

#include "jobs/cast/decoder.h"
#include "jobs/checkpoint/model.h"

typedef struct clqi_side {
    const char *path;
    const clqi_tensor_table *table;
    bool is_model;
    clqi_decoder decoder;

    clqi_model model;
    clqi_model_reader reader;
    clqi_scratch scratch;
    size_t index;
    uint64_t next; /* row, or byte */
} clqi_side;

/* Close it whatever comes, and do not move it. */
clq_status clqi_side_open(clq_context *context, const char *path, const clqi_tensor_hints *hints, clqi_side *side,
                          clq_error *error);
void clqi_side_close(clqi_side *side);

/* Whether it is a .npy or headerless file, whose one tensor has no name of its own. */
bool clqi_side_is_nameless(const clqi_side *side);

/* The scheme of a quantized tensor, or NULL. Its values come as F32. */
const char *clqi_side_scheme(const clqi_side *side, const clqi_stored_tensor *tensor);

clq_status clqi_side_start(clqi_side *side, const clqi_stored_tensor *tensor, clq_error *error);
clq_status clqi_side_next(clqi_side *side, clqi_piece *piece, clq_error *error);

#endif
