/* A recipe: a plan as JSON that a person can edit. docs/sizes.md describes the format. */
#ifndef CLQI_IO_RECIPE_H
#define CLQI_IO_RECIPE_H

#include <jansson.h>

#include "base/error.h"

#define CLQI_RECIPE_FORMAT "clquant-recipe"
#define CLQI_RECIPE_KEEP "keep"

/* Starts as {0}. */
typedef struct clqi_recipe {
    json_t *root;
    json_t *tensors; /* the root's member */
    char *path;      /* NULL unless it came from a file */
    char *text;      /* of that file */
} clqi_recipe;

/* What a recipe says of one tensor. A field that it leaves out is zero. */
typedef struct clqi_recipe_entry {
    const char *scheme;
    const char *scale_rule;
    const char *activations;
    uint64_t group_size;
    bool asymmetric;
} clqi_recipe_entry;

/* These three check everything that needs no model. Call clqi_recipe_free() even if they fail. */
clq_status clqi_recipe_create(const char *container, clqi_recipe *recipe, clq_error *error);
clq_status clqi_recipe_parse(const char *text, clqi_recipe *recipe, clq_error *error);
clq_status clqi_recipe_load(const char *path, clqi_recipe *recipe, clq_error *error);
void clqi_recipe_free(clqi_recipe *recipe);

/* A text at the top level; NULL if there is none. */
const char *clqi_recipe_field(const clqi_recipe *recipe, const char *key);

/* The scheme is NULL if the recipe has no such tensor. */
clqi_recipe_entry clqi_recipe_find(const clqi_recipe *recipe, const char *name);

/* Whether the recipe says to leave the tensor as it is. */
bool clqi_recipe_keeps(const clqi_recipe *recipe, const char *name);

/* Adds the tensor, or replaces its entry. */
clq_status clqi_recipe_put(clqi_recipe *recipe, const char *name, uint32_t rank, const uint64_t *shape,
                           const clqi_recipe_entry *entry, clq_error *error);

/* Fails if the tensor's entry states another shape. */
clq_status clqi_recipe_check_shape(const clqi_recipe *recipe, const char *name, uint32_t rank, const uint64_t *shape,
                                   clq_error *error);

/* Puts the file, the line and the key before the message of a failure. `key` is a tensor's name or a top-level one, or
 * NULL for the whole file. A fault of the recipe is bad input, whichever function found it. */
clq_status clqi_recipe_locate(const clqi_recipe *recipe, const char *key, clq_status status, clq_error *error);

/* Each tensor gets one line. Release the text with free(). */
clq_status clqi_recipe_format(const clqi_recipe *recipe, char **text, clq_error *error);

#endif
