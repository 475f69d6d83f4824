/* The search where one work-item has whole blocks, one in each lane. */
#include "gguf/search.h"

typedef struct workspace {
    lane_float values[MAX_BLOCK_VALUES];
    lane_float weights[MAX_RUN_VALUES]; /* of one run, so that a CPU's workspace fits its first cache */
    fit fits[MAX_RUNS];
    lane_uint image[MAX_BLOCK_WORDS];
} workspace;

/* The kernel defines this. `columns` has the first column of each lane's block, and `first` counts from there. */
INLINE void load_importances(__global const float *importances, const ulong *columns, uint first, uint count,
                             __local lane_float *target);

INLINE run weighed_run(__local workspace *space, uint number, __global const float *importances, const ulong *columns,
                       const gguf_arguments *problem)
{
    const run data = {space->values + number * problem->run_values, space->weights};
    if (problem->has_importances)
        load_importances(importances, columns, number * problem->run_values, problem->run_values, space->weights);
    weigh_run(data, problem);
    return data;
}

/* Turns the workspace's values into its image, and returns the bits of the largest magnitude. */
INLINE lane_uint encode_block(__local workspace *space, __global const float *importances, const ulong *columns,
                              const gguf_arguments *problem)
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
        space->fits[number] = fit_run(weighed_run(space, number, importances, columns, problem), problem);
    const units chosen = choose_units(space->fits, block, problem);
    deposit_units(space->image, chosen.d, chosen.m, problem);
    for (uint number = 0; number < problem->run_count; number++) {
        run data = {space->values, space->weights};
        if (problem->scaling != SCALING_F16)
            data = weighed_run(space, number, importances, columns, problem);
        finish_run(data, number, space->fits + number, chosen, block, space->image, problem);
    }
    return largest;
}
