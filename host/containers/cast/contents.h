/* How a cast file holds its tensors: the parts' names, and the metadata that says what they stand for. */
#ifndef CLQI_CAST_CONTENTS_H
#define CLQI_CAST_CONTENTS_H

#include "containers/cast/parts.h"
#include "io/limits.h"
#include "io/tensor_table.h"

#define CLQI_CAST_METADATA "clquant.cast"

typedef struct clqi_part_path {
    char text[CLQI_MAX_NAME_BYTES + 32];
} clqi_part_path;

/* "NAME.codes" and so on. */
clqi_part_path clqi_part_path_of(const char *name, clqi_part part);

/* Adds a quantized tensor's parts to `table`, and its entry to the object `entries`. */
clq_status clqi_cast_store(clqi_tensor_table *table, json_t *entries, const char *name, clq_dtype dtype,
                           const clq_quantized *quantized, clq_error *error);

/* Gives `table` the metadata of `input`, and then `entries` in place of any that it had. Both may be NULL. */
clq_status clqi_cast_set_metadata(clqi_tensor_table *table, json_t *input, json_t *entries, clq_error *error);

/* The tensors that a file stands for. */
typedef struct clqi_cast_contents {
    clqi_tensor_table table; /* a quantized tensor has its original's name, dtype and shape */
    struct clqi_cast_entry {
        clq_quantize_options format;                      /* the scheme is NULL unless it is quantized */
        const clqi_stored_tensor *parts[CLQI_PART_COUNT]; /* a plain tensor has only the first */
    } * entries;                                          /* one for each of the table's */
} clqi_cast_contents;

/* `stored` is any file's table, and must outlive the contents. Unless `decodes` is set, every tensor counts as plain.
 * Call clqi_cast_contents_free() even if this fails. */
clq_status clqi_cast_contents_read(const clqi_tensor_table *stored, bool decodes, clqi_cast_contents *contents,
                                   clq_error *error);
void clqi_cast_contents_free(clqi_cast_contents *contents);

/* Fails unless `stored` has that part with the dtype and size of `expected`. */
clq_status clqi_cast_find_part(const clqi_tensor_table *stored, const char *name, clqi_part part,
                               const clq_tensor *expected, const clqi_stored_tensor **found, clq_error *error);

#endif
