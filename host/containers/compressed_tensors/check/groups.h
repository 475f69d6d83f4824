/* The groups of a quantization_config, read as compressed-tensors reads them. */
#ifndef CLQI_CONTAINERS_COMPRESSED_TENSORS_CHECK_GROUPS_H
#define CLQI_CONTAINERS_COMPRESSED_TENSORS_CHECK_GROUPS_H

#include <jansson.h>

#include "model/findings.h"
#include "model/loader_names.h"

enum {
    CLQI_IN_TRANSFORMERS_4 = 1 << CLQI_TRANSFORMERS_4,
    CLQI_IN_TRANSFORMERS_5 = 1 << CLQI_TRANSFORMERS_5,
    CLQI_IN_TRANSFORMERS = CLQI_IN_TRANSFORMERS_4 | CLQI_IN_TRANSFORMERS_5,
    CLQI_IN_VLLM = 1 << CLQI_VLLM,
    CLQI_IN_ALL = CLQI_IN_TRANSFORMERS | CLQI_IN_VLLM,
};

/* Which values share a scale. */
typedef enum clqi_strategy {
    CLQI_PER_TENSOR,
    CLQI_PER_CHANNEL,
    CLQI_PER_GROUP,
    CLQI_PER_TENSOR_GROUP, /* groups, under a global scale */
    CLQI_PER_BLOCK,
    CLQI_PER_TOKEN,
    CLQI_PER_HEAD,
} clqi_strategy;

/* How weights, activations or a cache are quantized. `bits` is 0 if they are not. */
typedef struct clqi_numbers {
    uint32_t bits;
    bool is_float;
    bool is_symmetric;
    bool is_dynamic; /* wholly: "local" still needs a stored global scale */
    bool has_exponent_scales;
    clqi_strategy strategy;
    uint64_t block[2]; /* the rows and columns of a group or a block; 0 where a scale covers the whole axis */
} clqi_numbers;

/* How a group's weights are stored. */
typedef enum clqi_packing {
    CLQI_PACKING_UNKNOWN,
    CLQI_PACKING_NONE,    /* the group quantizes no weights, or leaves them stored as floats */
    CLQI_PACKING_BYTES,   /* `weight`, in I8 or F8_E4M3 */
    CLQI_PACKING_NIBBLES, /* `weight_packed`, in U8 */
    CLQI_PACKING_WORDS,   /* `weight_packed`, in I32 */
} clqi_packing;

typedef struct clqi_group {
    const char *name;
    const json_t *targets;
    const char *format;
    clqi_packing packing;
    clqi_numbers weights;
    clqi_numbers inputs;
} clqi_group;

typedef struct clqi_groups {
    clqi_group *items; /* for free() */
    size_t count;
    const json_t *ignore; /* may be NULL */
    clqi_numbers cache;
    bool is_readable; /* if not, a finding says why, and the rest is incomplete */
} clqi_groups;

/* The groups point into `config`. Its faults become findings. */
clq_status clqi_groups_read(const json_t *config, clqi_groups *groups, clqi_findings *findings, clq_error *error);

/* Whether two groups, either of which may be NULL, describe the same thing. */
bool clqi_groups_agree(const clqi_group *first, const clqi_group *second);

/* clquant's name for the nearest float scheme, or "integers". */
const char *clqi_group_scheme(const clqi_group *group);

#endif
