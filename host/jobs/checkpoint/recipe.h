/* How the compressed-tensors format stores and describes each scheme. */
#ifndef CLQI_JOBS_CHECKPOINT_RECIPE_H
#define CLQI_JOBS_CHECKPOINT_RECIPE_H

#include "clquant/checkpoint.h"
#include "io/tensor_table.h"

enum {
    CLQI_CHECKPOINT_SCHEMES = 7
};

typedef struct clqi_storage {
    const char *scheme;
    const char *format;
    const char *strategy;
    const char *input_strategy; /* of dynamic activations; NULL if it has none */
    const char *scale_type;     /* torch's name, for scales that are not of the model's float type */
    clqi_stored_dtype codes;    /* U8 and I32 are packed */
    float input_largest;        /* what a static input scale maps the largest activation to; 0 if it has none */
    bool is_dynamic_by_default;
} clqi_storage;

/* A scheme with its options: one group in the config. */
typedef struct clqi_recipe {
    const clqi_storage *storage;
    const clq_scheme_info *info;
    clq_quantize_options options;
    clq_activations activations; /* never the default */
    size_t layer_count;
} clqi_recipe;

/* The tensors that replace MODULE.weight. A tensor that is not quantized has only the first. */
typedef enum clqi_part {
    CLQI_PART_VALUES,
    CLQI_PART_SCALES,
    CLQI_PART_ZERO_POINTS,
    CLQI_PART_GLOBAL_SCALE,
    CLQI_PART_SHAPE,
    CLQI_PART_INPUT_SCALE,
    CLQI_PART_COUNT,
} clqi_part;

typedef struct clqi_part_layout {
    const char *name; /* after the module's; NULL if the recipe has no such part */
    clqi_stored_dtype dtype;
    uint32_t rank;
    uint64_t shape[2];
} clqi_part_layout;

/* The index of the first `length` bytes of `name` among the checkpoint schemes. */
clq_status clqi_checkpoint_scheme_find(const char *name, size_t length, size_t *scheme, clq_error *error);

/* Takes from the options what applies to the scheme. int4's group size stays 0 if they have none. */
clq_status clqi_recipe_make(size_t scheme, const clq_checkpoint_options *options, clq_dtype model_dtype,
                            clqi_recipe *recipe, clq_error *error);

/* Whether it takes a group size and zero points. */
bool clqi_recipe_takes_groups(const clqi_recipe *recipe);

bool clqi_recipe_has_global_scale(const clqi_recipe *recipe);

/* transformers 5 dequantizes experts to fuse them, and then knows no global scale, zero point, block or MXFP8 scale. */
bool clqi_recipe_survives_fusing(const clqi_recipe *recipe);

/* The columns in a group or a block; 0 for a whole row. */
uint64_t clqi_recipe_group(const clqi_recipe *recipe);

/* Loaders work out the group size from the shapes, so a short last group would load with wrong values. */
bool clqi_recipe_divides(const clqi_recipe *recipe, const uint64_t shape[2]);

clqi_part_layout clqi_recipe_part(const clqi_recipe *recipe, clqi_part part, const uint64_t shape[2]);

/* The value of CLQI_PART_INPUT_SCALE. */
float clqi_recipe_input_scale(const clqi_recipe *recipe, float largest_activation);

/* Its entry in config_groups, which takes `targets`. NULL without memory. */
json_t *clqi_recipe_describe(const clqi_recipe *recipe, json_t *targets);

#endif
