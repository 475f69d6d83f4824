/* Matching a name against `targets` or `ignore` as compressed-tensors does: an entry is a whole name, or "re:" and an
 * expression that matches from the name's start. A class such as "Linear" is the caller's to look for. */
#ifndef CLQI_COMPRESSED_TENSORS_MATCHER_H
#define CLQI_COMPRESSED_TENSORS_MATCHER_H

#include <jansson.h>

#include "base/error.h"

typedef struct clqi_matcher clqi_matcher;

/* `entries` is an array, or NULL, and must outlive the matcher. What is not a string in it matches nothing. A wrong
 * expression is CLQ_INVALID_ARGUMENT. Call clqi_matcher_destroy() even if this fails. */
clq_status clqi_matcher_create(const json_t *entries, clqi_matcher **matcher, clq_error *error);
void clqi_matcher_destroy(clqi_matcher *matcher);

/* Gives the entry that matches, a whole name before an expression; NULL if none does. */
clq_status clqi_matcher_find(const clqi_matcher *matcher, const char *name, const char **entry, clq_error *error);

#endif
