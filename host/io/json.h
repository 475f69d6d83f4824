/* JSON as Python reads and writes it, held in Jansson's values. */
#ifndef CLQI_IO_JSON_H
#define CLQI_IO_JSON_H

#include <jansson.h>

#include "base/error.h"
#include "base/utf8.h"

/* Parses an object or an array, within io/limits.h, after any byte-order mark. Of repeated keys the last counts.
 * A number that Jansson cannot hold (NaN, Infinity, 1e999, an integer past 64 bits) becomes a "literal": a string that
 * reads as "" and is written back as it came. Release the value with json_decref(). */
clq_status clqi_json_parse(const char *text, size_t bytes, json_t **value, clq_error *error);

/* Does the same, but takes only standard JSON with no repeated key. */
clq_status clqi_json_parse_strict(const char *text, size_t bytes, json_t **value, clq_error *error);

/* Parses a file, which must hold an object. The error names the path. */
clq_status clqi_json_load(const char *path, json_t **object, clq_error *error);

/* Returns the text of a literal, or NULL for any other value. */
const char *clqi_json_literal(const json_t *value);

/* Whether `value` (which may be NULL) is an integer that is not negative. */
bool clqi_json_get_unsigned(const json_t *value, uint64_t *number);

/* Keys keep their order, and reals take the fewest digits that read back the same. An `indent` of 0 gives one compact
 * line; any other ends the text with a newline. `bytes` may be NULL. Release the text with free(). */
clq_status clqi_json_format(const json_t *value, int indent, char **text, size_t *bytes, clq_error *error);

#endif
