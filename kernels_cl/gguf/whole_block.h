/* The search where one work-item has whole blocks, one in each lane. */
#include "gguf/search.h"

typedef struct workspace {
    lane_float values[MAX_BLOCK_VALUES];
    lane_float weights[MAX_RUN_VALUES]; /* of one run, so that a CPU's workspace fits its first cache */
    fit fits[MAX_RUNS];
    lane_uint image[MAX_BLOCK_WORDS];
} workspace;

typedef struct batch {
    __global const float *importances;
    const ulong *columns;                  /* the first of each lane's block */
    __global const stored_float *upcoming; /* the values after these blocks */
} batch;

/* The kernel defines these two. Each is for the values from `first` on of a block. */
INLINE void load_importances(batch from, uint first, uint count, __local lane_float *target);
INLINE void prefetch_upcoming(batch from, uint first, uint count);

INLINE run weighed_run(__local workspace *space, uint number, batch from, const gguf_arguments *problem)
{
    const run data = {space->values + number * problem->run_values, space->weights};
    if (problem->has_importances)
        load_importances(from, number * problem->run_values, problem->run_values, space->weights);
    else
        weigh_by_magnitude(data, problem);
    return data;
}

/* Turns the workspace's values into its image, and returns the bits of the largest magnitude. */
INLINE lane_uint encode_block(__local workspace *space, batch from, const gguf_arguments *problem)
{
    lane_uint largest = 0;
    for (uint i = 0; i < problem->block_values; i++)
        largest = greatest(largest, magnitude_bits(space->values[i]));
    const scaling block = scaling_for(largest, problem);
    for (uint i = 0; i < problem->block_values; i++)
        space->values[i] = scaled_value(space->values[i], block);
    for (uint word = 0; 4 * word < problem->block_bytes; word++)
        space->image[word] = 0;

    for (uint number = 0; LEVELS != LEVELS_FP4 && number < problem->run_count; number++)
        space->fits[number] = fit_run(weighed_run(space, number, from, problem), problem);
    const units chosen = choose_units(space->fits, block, problem);
    deposit_units(space->image, chosen.d, chosen.m, problem);
    for (uint number = 0; number < problem->run_count; number++) {
        run data = {space->values, space->weights};
        if (problem->scaling != SCALING_F16)
            data = weighed_run(space, number, from, problem);
        prefetch_upcoming(from, number * problem->run_values, problem->run_values);
        finish_run(data, number, space->fits + number, chosen, block, space->image, problem);
    }
    return largest;
}
