/* Choosing a format for each matrix, so that a model of a given size loses least. docs/sizes.md has the method.
 *
 * clq_quantize_checkpoint() does all this by itself when its options name sizes. These functions are for a caller that
 * runs the model: it adds each matrix's sensitivity, has the formats chosen, and opens a clq_job with each recipe. */
#ifndef CLQUANT_BUDGET_H
#define CLQUANT_BUDGET_H

#include "clquant/job.h"

/* It serves one thread at a time. */
typedef struct clq_budget clq_budget;

/* The outcome for one size. Later versions add fields at the end. */
typedef struct clq_budget_choice {
    const char *size;        /* as it was asked for */
    const char *output;      /* the budget's own; with several sizes, OUTPUT/SIZE or NAME-SIZE.gguf. May be NULL */
    const char *save_recipe; /* the options' path, or NULL; with several sizes, NAME-SIZE.json */
    const char *recipe;      /* for clq_job_options */
} clq_budget_choice;

/* Lists the candidates, and refuses a size that cannot be reached. `job` is what the jobs will be opened with, since
 * that takes room in the output; NULL means that there will be no calibration. A calibration of "{}" is given the room
 * of 256 bytes of JSON. The options' texts and the context must outlive the budget. */
CLQ_API clq_status clq_budget_open(clq_context *context, const char *model, const char *output,
                                   const clq_checkpoint_options *checkpoint, const clq_job_options *job,
                                   clq_budget **budget, clq_error *error);

/* NULL is allowed. */
CLQ_API void clq_budget_close(clq_budget *budget);

/* The original weights. The model belongs to the budget. */
CLQ_API clq_model *clq_budget_model(clq_budget *budget);

/* The names of the matrices that may be quantized; NULL past the last. */
CLQ_API const char *clq_budget_matrix_at(const clq_budget *budget, size_t index);

/* Says that an error E in the matrix does the damage sum(rows[i] * columns[j] * E[i][j]^2). Each is a float vector in
 * host memory, and is copied. A matrix with several uses, such as a tied head, gets a call for each. One that gets no
 * call counts as typical of the others. */
CLQ_API clq_status clq_budget_add_sensitivity(clq_budget *budget, const char *name, const clq_tensor *rows,
                                              const clq_tensor *columns, clq_error *error);

/* Measures every candidate once, solves for each size, and saves the options' plot. Call it once. */
CLQ_API clq_status clq_budget_choose(clq_budget *budget, clq_error *error);

/* Valid as long as the budget. NULL past the last size. The recipe is NULL until it is chosen. */
CLQ_API const clq_budget_choice *clq_budget_choice_at(const clq_budget *budget, size_t index);

/* Reads a number of bytes such as 1000, 5.5GB or 80MiB. K, M, G and T are powers of 1000, with or without the B. */
CLQ_API clq_status clq_bytes_parse(const char *text, uint64_t *bytes, clq_error *error);

#endif
