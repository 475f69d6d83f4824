/* Quantization to GGUF's types for GPUs: a work-item takes one run, and the runs of a block meet in local memory. The
 * work-group reads and writes global memory together, in order.
 * Defined by: reference/gguf/search.c, bit for bit.
 * Options:    WORK_GROUP, a multiple of 16. */
#define SHARES_IMAGE 1
#include "gguf/search.h"

/* An odd stride keeps the work-items in different banks. */
#define RUN_STRIDE (MAX_RUN_VALUES + 1)
#define MAX_WORDS_PER_RUN 9

INLINE scaling scaling_of_runs(__local const uint *largest_of_runs, const gguf_arguments *problem)
{
    uint largest = 0;
    for (uint i = 0; i < problem->run_count; i++)
        largest = greatest(largest, largest_of_runs[i]);
    return scaling_for(largest, problem);
}

__kernel void quantize(GGUF_QUANTIZE_PARAMETERS)
{
    __local float values[WORK_GROUP * RUN_STRIDE];
    __local float weights[WORK_GROUP * RUN_STRIDE];
    __local fit fits[WORK_GROUP];
    __local uint largest[WORK_GROUP];
    __local uint images[WORK_GROUP * MAX_WORDS_PER_RUN];

    const uint item = get_local_id(0);
    const uint blocks_per_group = WORK_GROUP / problem.run_count;
    const ulong first_block = get_group_id(0) * (ulong)blocks_per_group;
    const uint block_count = LESSER(problem.block_count - first_block, blocks_per_group);
    const uint block_words = (problem.block_bytes + 3) / 4;
    const uint my_block = item / problem.run_count;
    const uint number = item % problem.run_count;
    const run data = {values + item * RUN_STRIDE, weights + item * RUN_STRIDE};
    /* Every loop stays under this condition or depends on the item. PoCL puts barriers into one that all items take
     * alike, and then needs minutes to compile. */
    const bool has_run = my_block < block_count;

    for (uint i = item; i < block_count * problem.block_values; i += WORK_GROUP)
        values[i / problem.run_values * RUN_STRIDE + i % problem.run_values] =
            widen(input[first_block * problem.block_values + i], FLOAT_TYPE);
    for (uint word = item; word < block_count * block_words; word += WORK_GROUP)
        images[word] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (has_run) {
        const ulong column = (first_block + my_block) % problem.blocks_per_row * problem.block_values;
        uint mine = 0;
        for (uint i = 0; i < problem.run_values; i++) {
            mine = greatest(mine, magnitude_bits(data.values[i]));
            if (problem.has_importances)
                data.weights[i] = importances[column + number * problem.run_values + i];
        }
        largest[item] = mine;
        if (mine > problem.largest_value_bits)
            atomic_or(out_of_range, 1);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (has_run) {
        const scaling block = scaling_of_runs(largest + item - number, &problem);
        for (uint i = 0; i < problem.run_values; i++)
            values[item * RUN_STRIDE + i] = scaled_value(data.values[i], block);
        if (!problem.has_importances)
            weigh_by_magnitude(data, &problem);
        if (LEVELS != LEVELS_FP4)
            fits[item] = fit_run(data, &problem);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (has_run) {
        const scaling block = scaling_of_runs(largest + item - number, &problem);
        const units chosen = choose_units(fits + item - number, block, &problem);
        __local uint *image = images + my_block * block_words;
        if (number == 0)
            deposit_units(image, chosen.d, chosen.m, &problem);
        finish_run(data, number, fits + item, chosen, block, image, &problem);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = item; i < block_count * problem.block_bytes; i += WORK_GROUP) {
        const uint byte = i % problem.block_bytes;
        blocks[first_block * problem.block_bytes + i] =
            images[i / problem.block_bytes * block_words + byte / 4] >> 8 * (byte % 4);
    }
}
