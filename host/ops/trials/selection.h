/* Which operations, cases and variants a benchmark, a search or a self-test takes. */
#ifndef CLQI_OPS_TRIALS_SELECTION_H
#define CLQI_OPS_TRIALS_SELECTION_H

#include "dispatch/build.h"

typedef struct clqi_selection {
    clq_context *context;
    const clqi_operation *operation; /* NULL: all */
    const char *case_filter;
    bool takes_only_suited; /* leaves out the variants for another kind of device, unless they are forced */
    bool has_own_case;
    clqi_case own_case;
} clqi_selection;

/* Any operation and variant; refuses the reference. `operation` may be NULL. */
clq_status clqi_select_operation(clq_context *context, const char *operation, clqi_selection *selection,
                                 clq_error *error);

/* Narrows it to some cases. `shape`, which may be NULL, fills the sizes of `request`. */
clq_status clqi_select_cases(clqi_selection *selection, const char *case_filter, const char *shape,
                             clqi_request request, clq_error *error);

/* Each returns NULL or false past the last. */
const clqi_operation *clqi_selected_operation(const clqi_selection *selection, size_t index);
bool clqi_selected_case(const clqi_selection *selection, const clqi_operation *operation, uint32_t index,
                        clqi_case *problem);

/* Whether the context forces this variant, or forces none and the selection takes its kind. */
bool clqi_is_selected(const clqi_selection *selection, const clqi_variant *variant);

/* The one that dispatch tries first; NULL if none applies. */
const clqi_variant *clqi_first_choice(const clq_context *context, const clqi_operation *operation,
                                      const void *parameters);

#endif
