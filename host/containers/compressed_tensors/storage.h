/* How the compressed-tensors format stores and describes each scheme. */
#ifndef CLQI_COMPRESSED_TENSORS_STORAGE_H
#define CLQI_COMPRESSED_TENSORS_STORAGE_H

#include "model/plan.h"

typedef struct clqi_storage {
    const char *scheme;
    const char *format;
    clqi_stored_dtype codes; /* U8 and I32 are packed */
    const char *strategy;
    const char *input_strategy; /* of dynamic activations; NULL if it has none */
    const char *scale_type;     /* torch's name, for scales that are not of the model's float type */
    float input_max;            /* what a static input scale maps the amax to; 0 if it has none */
    bool is_dynamic_by_default;
    bool takes_groups; /* a group size, and zero points */
} clqi_storage;

/* What a name such as "int8" or "W8A8" stands for. */
typedef struct clqi_preset {
    const char *scheme; /* one of clq_checkpoint_scheme_at() */
    clq_activations activations;
    bool asymmetric;
} clqi_preset;

/* Reads the first `length` bytes of `name`. */
clq_status clqi_preset_parse(const char *name, size_t length, clqi_preset *preset, clq_error *error);

/* Takes from the options what applies to the scheme. They can make a preset's dynamic activations static. */
clq_status clqi_preset_resolve(const clqi_preset *preset, const clq_checkpoint_options *options, clq_dtype model_dtype,
                               clqi_format *format, clq_error *error);

const clqi_storage *clqi_storage_of(const clqi_format *format);

/* "none", "dynamic" or "static". */
const char *clqi_activations_name(clq_activations activations);

/* Whether its codes are stored as weight_packed, and not as weight. */
bool clqi_format_is_packed(const clqi_format *format);

/* The columns in a group or a block; 0 for a whole row. */
uint64_t clqi_format_group(const clqi_format *format);

/* The tensors that replace MODULE.weight. A tensor that is kept has only the first. */
typedef enum clqi_weight_part {
    CLQI_WEIGHT_VALUES,
    CLQI_WEIGHT_SCALES,
    CLQI_WEIGHT_ZERO_POINTS,
    CLQI_WEIGHT_GLOBAL_SCALE,
    CLQI_WEIGHT_SHAPE,
    CLQI_WEIGHT_INPUT_SCALE,
    CLQI_WEIGHT_CACHE_SCALE, /* belongs to the attention layer, and a kept tensor can have it too */
    CLQI_WEIGHT_PARTS,
} clqi_weight_part;

typedef struct clqi_part_layout {
    const char *name; /* after the module's; NULL if the format has no such part */
    clqi_stored_dtype dtype;
    uint32_t rank;
    uint64_t shape[2];
} clqi_part_layout;

clqi_part_layout clqi_format_part(const clqi_format *format, clqi_weight_part part, const uint64_t shape[2]);

/* The value of CLQI_WEIGHT_INPUT_SCALE. */
float clqi_format_input_scale(const clqi_format *format, float amax);

/* Its entry in config_groups, which takes `targets`. NULL without memory. */
json_t *clqi_format_describe(const clqi_format *format, json_t *targets);

#endif
