/* The scales that the weighted search chooses among. */
#ifndef CLQI_REFERENCE_CANDIDATES_H
#define CLQI_REFERENCE_CANDIDATES_H

#include "reference/feedback.h"
#include "reference/scale_rules.h"

enum {
    CLQI_MAX_CANDIDATES = 24,
};

/* With the rule `signed`, a scale has the sign that puts the group's extreme on the grid's longer side. */
int32_t clqi_candidate_count(const clqi_quantization *problem);

/* Candidates `first` up to `end` for a group with this finite range. Number 0 is taken when all cost the same. */
void clqi_candidates_of(const clqi_quantization *problem, clqi_range range, int32_t first, int32_t end,
                        clqi_scale *scales);

clqi_levels clqi_levels_of(const clqi_element *element);

#endif
