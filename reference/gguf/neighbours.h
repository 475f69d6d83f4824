/* Grids near the one that the search chose for a run, among which calibrated rounding chooses with its feedback in
 * view. They leave the rest of the block as it is. */
#ifndef CLQI_REFERENCE_GGUF_NEIGHBOURS_H
#define CLQI_REFERENCE_GGUF_NEIGHBOURS_H

#include "reference/gguf/blocks.h"

/* 1 for a type that gains nothing from them. */
uint32_t clqi_gguf_neighbour_count(const clqi_gguf_type *type);

/* Gives `moved` the scales of a neighbour of that run in `searched`. Neighbour 0 is the searched grid itself. */
void clqi_gguf_move_run(const clqi_gguf_type *type, const clqi_gguf_block *searched, uint32_t run, uint32_t neighbour,
                        clqi_gguf_block *moved);

#endif
