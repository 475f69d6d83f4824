/* The inside of a clq_budget. */
#ifndef CLQI_JOBS_BUDGET_BUDGET_H
#define CLQI_JOBS_BUDGET_BUDGET_H

#include "clquant/budget.h"
#include "jobs/budget/damage.h"
#include "jobs/budget/menu.h"
#include "jobs/model.h"

/* One of the sizes that were asked for. */
typedef struct clqi_target {
    clq_budget_choice choice; /* owns its texts */
    uint64_t limit;
    bool counts_only_tensors; /* as bits for each weight do */
    uint64_t other_bytes;     /* of the output, beside the menu's sets */
    size_t *least_picks;      /* of the smallest choice, which fits */
    size_t *chosen;           /* the candidate of each set */
    clqi_offer total;         /* of the sets */
} clqi_target;

struct clq_budget {
    clq_checkpoint_options options; /* as the caller gave them */
    char *model_path;
    clqi_checkpoint_job draft; /* a plan that says which formats are fixed */
    clqi_recipe recipe;        /* the draft's, with the latest choice put in */
    clq_model model;
    clqi_menu menu;
    size_t *matrices; /* the tensors that are in a set */
    size_t matrix_count;
    uint64_t weights;                /* in the whole model */
    clqi_sensitivity *sensitivities; /* one for each tensor, with the vectors that the caller gave */
    bool is_rough;                   /* the caller gave none */
    clqi_target targets[CLQI_MAX_OUTPUTS];
    size_t target_count;
};

/* Gives each of the menu's sets its damage. */
clq_status clqi_budget_measure(clq_budget *budget, clq_error *error);

/* Makes the target's least choice, and fails if that is too large. */
clq_status clqi_target_check(clq_budget *budget, clqi_target *target, clq_error *error);

/* Makes its best choice, and its recipe. */
clq_status clqi_target_solve(clq_budget *budget, clqi_target *target, clq_error *error);

/* Release the text with free(). */
clq_status clqi_budget_plot(const clq_budget *budget, char **text, clq_error *error);

/* clq_quantize_checkpoint(), for options that name sizes. */
clq_status clqi_quantize_to_sizes(clq_context *context, const char *model, const char *output,
                                  const clq_checkpoint_options *options, clq_checkpoint_report **report,
                                  clq_error *error);

#endif
