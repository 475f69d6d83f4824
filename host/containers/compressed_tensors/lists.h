/* The `ignore` and `targets` lists of a quantization_config. */
#ifndef CLQI_COMPRESSED_TENSORS_LISTS_H
#define CLQI_COMPRESSED_TENSORS_LISTS_H

#include "model/plan.h"

#define CLQI_VLLM_EMBEDDING_CLASS "VocabParallelEmbedding"

/* What a config says of a module: CLQI_LEFT_ALONE, or 1 + the index of its format in the plan. */
typedef size_t clqi_treatment;

enum {
    CLQI_LEFT_ALONE = 0,
};

/* One name of a matrix. */
typedef struct clqi_known_name {
    char *name; /* ends with ".weight" */
    clqi_treatment treatment;
    bool needs_match; /* false for a module left alone that the loader would not take for a linear layer anyway */
    bool is_embedding;
} clqi_known_name;

/* The file's names come first, and then the others that loaders have. */
typedef struct clqi_known_names {
    clqi_known_name *items;
    size_t count;
    size_t stored_count;
} clqi_known_names;

/* Call clqi_known_names_free() even if this fails. */
clq_status clqi_known_names_collect(const clqi_plan *plan, clqi_known_names *names, clq_error *error);
void clqi_known_names_free(clqi_known_names *names);

/* Whether the lists give every name its treatment. `lists` is as below. */
clq_status clqi_lists_fit(const json_t *lists, const clqi_known_names *names, bool *fit, clq_error *error);

/* Makes an array that has, at each treatment, the list of its modules. Release it with json_decref() in any case. */
clq_status clqi_make_lists(const clqi_plan *plan, json_t **lists, clq_error *error);

#endif
