/* Finding a model's stored tensors by name, whichever shard holds them. */
#ifndef CLQI_CONTAINERS_COMPRESSED_TENSORS_STORED_NAMES_H
#define CLQI_CONTAINERS_COMPRESSED_TENSORS_STORED_NAMES_H

#include "io/model_folder.h"

/* A stored tensor. Both are NULL where there is none. */
typedef struct clqi_stored_part {
    const clqi_shard *shard;
    const clqi_stored_tensor *stored;
} clqi_stored_part;

typedef struct clqi_stored_names {
    const clqi_model_folder *folder;
    json_t *shards; /* a shard's index, for each name */
} clqi_stored_names;

/* Refuses a name that two shards hold. Call clqi_stored_names_free() even if this fails. */
clq_status clqi_stored_names_make(const clqi_model_folder *folder, clqi_stored_names *names, clq_error *error);
void clqi_stored_names_free(clqi_stored_names *names);

/* What follows the last dot, or the whole name. */
const char *clqi_last_part(const char *name);

/* Finds the tensor whose name is `name` with its last part replaced by `part`. */
clqi_stored_part clqi_find_sibling(const clqi_stored_names *names, const char *name, const char *part);

/* Reads a few bytes, opening the shard only for that. */
clq_status clqi_part_read(clqi_stored_part part, void *target, uint64_t bytes, clq_error *error);

/* Reads the weight_shape of packed integers, which may be absent. */
clq_status clqi_read_weight_shape(clqi_stored_part part, uint64_t shape[2], clq_error *error);

bool clqi_has_shape(const clqi_stored_tensor *tensor, uint64_t rows, uint64_t columns);

/* f32, f16 or bf16. */
bool clqi_holds_floats(const clqi_stored_tensor *tensor);

/* Appends "BF16 [2, 3]". */
void clqi_text_append_tensor(clqi_text *text, const clqi_stored_tensor *tensor);

#endif
