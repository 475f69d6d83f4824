/* Recognising layers that are already quantized. */
#ifndef CLQI_COMPRESSED_TENSORS_ENCODED_H
#define CLQI_COMPRESSED_TENSORS_ENCODED_H

#include "containers/compressed_tensors/decode.h"

/* Every stored tensor of a model, by name. */
typedef struct clqi_stored_names {
    const clqi_model_folder *folder;
    json_t *shards; /* a shard's index, for each name */
} clqi_stored_names;

/* Looks for the first `length` bytes of `module` followed by `suffix`. */
clqi_stored_part clqi_stored_find(const clqi_stored_names *names, const char *module, size_t length,
                                  const char *suffix);

/* Refuses a config that announces a quantization with no decoder here. */
clq_status clqi_encoded_check_config(const clqi_model_folder *folder, clq_error *error);

typedef enum clqi_stored_kind {
    CLQI_KIND_PLAIN,
    CLQI_KIND_CODES,            /* it stands for MODULE.weight */
    CLQI_KIND_ACCESSORY,        /* scales and the like, which vanish with the codes */
    CLQI_KIND_ACTIVATION_SCALE, /* so do these, but the decoded weight does not hold them */
} clqi_stored_kind;

/* Refuses what looks quantized but cannot be decoded. */
clq_status clqi_encoded_kind(const clqi_stored_names *names, const clqi_stored_tensor *tensor, clqi_stored_kind *kind,
                             clq_error *error);

/* Completes a location whose values are codes, and gives the shape that they decode to. */
clq_status clqi_encoded_describe(const clqi_stored_names *names, clqi_location *location, uint64_t shape[2],
                                 clq_error *error);

#endif
