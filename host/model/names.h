/* The parts of a tensor's name. A module is the name without ".weight". */
#ifndef CLQI_MODEL_NAMES_H
#define CLQI_MODEL_NAMES_H

#include "io/tensor_table.h"

/* The length of the module in a name that ends with ".weight"; otherwise 0. */
size_t clqi_module_length(const char *name);

bool clqi_name_ends_with(const char *name, const char *suffix);

/* `names` ends with NULL. */
bool clqi_name_is_among(const char *name, const char *const *names);

/* The first dotted part that is a number and has more after it; NULL if there is none. */
const char *clqi_layer_number(const char *name, size_t length);

/* For a module of a numbered expert, the length of the name up to "experts"; otherwise 0. */
size_t clqi_experts_length(const char *module, size_t length);

/* Skips the leading parts that loaders add, drop and reorder, such as "model.". */
const char *clqi_without_wrappers(const char *name);

/* The tensor of that name, or else the one whose name differs only in such parts or in "transformer."; or NULL. */
const clqi_stored_tensor *clqi_find_in_any_wrapping(const clqi_tensor_table *table, const char *name);

/* Those parts, as a regular expression. */
#define CLQI_WRAPPERS_EXPRESSION "((model|language_model)\\.)*"

#endif
