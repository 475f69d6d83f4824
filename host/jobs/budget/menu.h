/* A menu has the formats that each set of matrices may take, with the bytes and the damage of each. */
#ifndef CLQI_JOBS_BUDGET_MENU_H
#define CLQI_JOBS_BUDGET_MENU_H

#include "jobs/checkpoint/job.h"
#include "plan/knapsack.h"

enum {
    CLQI_MOST_CANDIDATES = 64,
};

typedef struct clqi_candidate {
    clqi_recipe_entry entry;
    clqi_format format; /* its options name no scheme if the matrix stays in floats */
} clqi_candidate;

/* Matrices that get one format. */
typedef struct clqi_menu_set {
    uint64_t bytes[CLQI_MOST_CANDIDATES]; /* 0 for a candidate that it cannot take */
    double damage[CLQI_MOST_CANDIDATES];
    bool is_copy[CLQI_MOST_CANDIDATES]; /* the source is stored so, and loses nothing more */
    size_t first_tensor;
    uint64_t weights;
} clqi_menu_set;

/* What one of the knapsack's offers stands for. The offers of a tied embedding are for its head too. */
typedef struct clqi_order {
    size_t set;
    size_t candidate, head_candidate;
} clqi_order;

/* Starts as {0}. */
typedef struct clqi_menu {
    clqi_candidate candidates[CLQI_MOST_CANDIDATES];
    size_t candidate_count;
    size_t listed_count; /* the first so many are those that the caller listed; 0 without a list */
    clqi_menu_set *sets;
    size_t set_count;
    size_t *set_of; /* for each tensor; CLQI_NO_TENSOR if it is in none */
    /* If the embedding and the head both stay in floats, they are tied, and the head takes only `tied_head_bytes`. */
    bool has_tie;
    size_t table_set, head_set;
    uint64_t tied_head_bytes;
    clqi_knapsack knapsack;
    clqi_order *orders; /* one for each offer */
} clqi_menu;

/* What a container tells a menu of the draft's tensors. */
typedef struct clqi_menu_rules {
    /* The first tensor that must have the same format, which may be itself. CLQI_NO_TENSOR if its format is fixed.
     * It is called for each tensor in turn, with the same `memory`, which starts as CLQI_NO_TENSOR. */
    size_t (*leader)(const clqi_checkpoint_job *draft, size_t tensor, size_t *memory);
    /* 0 if the candidate does not suit the tensor. */
    uint64_t (*bytes)(const clqi_checkpoint_job *draft, const clqi_menu *menu, size_t tensor,
                      const clqi_candidate *candidate);
    /* Whether the tensor may stay in floats although it could be quantized. */
    bool (*may_keep)(const clqi_checkpoint_job *draft, size_t tensor);
} clqi_menu_rules;

/* These list the candidates that the options allow, and fill the menu but for the damage. */
clq_status clqi_gguf_menu(const clqi_checkpoint_job *draft, const clq_checkpoint_options *options, clqi_menu *menu,
                          clq_error *error);
clq_status clqi_folder_menu(const clqi_checkpoint_job *draft, const clq_checkpoint_options *options, clqi_menu *menu,
                            clq_error *error);

/* For those two. The last candidate is one of floats. It suits every tensor, so that no set is left without one. */
clq_status clqi_menu_fill(clqi_menu *menu, const clqi_checkpoint_job *draft, const clqi_menu_rules *rules,
                          clq_error *error);

/* Makes the knapsack from the sets as they are now. */
clq_status clqi_menu_make_offers(clqi_menu *menu, clq_error *error);

/* Gives the candidate of each set from the picks of the knapsack. */
void clqi_menu_read_picks(const clqi_menu *menu, const size_t *picks, size_t *chosen);

void clqi_menu_free(clqi_menu *menu);

#endif
