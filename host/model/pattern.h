/* Patterns for the names of layers and tensors.
 *
 * "re:EXPRESSION" matches from the start of a name, as Python's re.match() does. Anything else is a name or a glob
 * (*, ? and [...]) that matches a run of whole dotted parts: "k_proj" and "layers.3" both match
 * "model.layers.3.self_attn.k_proj". */
#ifndef CLQI_MODEL_PATTERN_H
#define CLQI_MODEL_PATTERN_H

#include "base/error.h"

/* It serves one thread at a time. */
typedef struct clqi_pattern clqi_pattern;

/* A mistake in the first `length` bytes of `text` is CLQ_INVALID_ARGUMENT. */
clq_status clqi_pattern_create(const char *text, size_t length, clqi_pattern **pattern, clq_error *error);
void clqi_pattern_destroy(clqi_pattern *pattern);

/* Fails if the expression backtracks past PCRE2's limits. */
clq_status clqi_pattern_match(clqi_pattern *pattern, const char *name, size_t length, bool *matches, clq_error *error);

const char *clqi_pattern_text(const clqi_pattern *pattern);

/* Whether any name has matched it so far. */
bool clqi_pattern_was_used(const clqi_pattern *pattern);

/* Starts as {0}. */
typedef struct clqi_pattern_list {
    clqi_pattern **patterns;
    size_t count;
} clqi_pattern_list;

clq_status clqi_pattern_list_add(clqi_pattern_list *list, const char *text, size_t length, clq_error *error);
void clqi_pattern_list_free(const clqi_pattern_list *list);

#endif
