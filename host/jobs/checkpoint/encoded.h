/* Recognising layers that are already quantized. */
#ifndef CLQI_JOBS_CHECKPOINT_ENCODED_H
#define CLQI_JOBS_CHECKPOINT_ENCODED_H

#include "jobs/checkpoint/model.h"

/* Every stored tensor of a model, by name. */
typedef struct clqi_stored_names {
    const clqi_model_folder *folder;
    json_t *shards; /* a shard's index, for each name */
} clqi_stored_names;

/* Looks for the first `length` bytes of `module` followed by `suffix`. */
clqi_model_part clqi_stored_find(const clqi_stored_names *names, const char *module, size_t length, const char *suffix);

/* Refuses a config that announces a quantization with no decoder here. */
clq_status clqi_encoded_check_config(const clqi_model_folder *folder, clq_error *error);

typedef enum clqi_stored_role {
    CLQI_ROLE_PLAIN,
    CLQI_ROLE_CODES,            /* it stands for MODULE.weight */
    CLQI_ROLE_ACCESSORY,        /* scales and the like, which vanish with the codes */
    CLQI_ROLE_ACTIVATION_SCALE, /* so do these, but the decoded weight does not hold them */
} clqi_stored_role;

/* Refuses what looks quantized but cannot be decoded. */
clq_status clqi_encoded_role(const clqi_stored_names *names, const clqi_stored_tensor *tensor, clqi_stored_role *role,
                             clq_error *error);

/* Completes a source whose values are codes, and gives the shape that they decode to. */
clq_status clqi_encoded_describe(const clqi_stored_names *names, clqi_model_source *source, uint64_t shape[2],
                                 clq_error *error);

#endif
