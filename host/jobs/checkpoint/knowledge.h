/* What is known about the layers of real models, by their names. A module is a tensor's name without ".weight". */
#ifndef CLQI_JOBS_CHECKPOINT_KNOWLEDGE_H
#define CLQI_JOBS_CHECKPOINT_KNOWLEDGE_H

#include "io/tensor_table.h"

/* Layers that are left alone. */
typedef struct clqi_layer_rule {
    const char *reason;
    const char *pattern; /* see jobs/pattern.h */
    bool is_linear;      /* the others would load as garbage, so nothing overrides their rule */
} clqi_layer_rule;

enum {
    CLQI_LAYER_RULE_COUNT = 7
};
extern const clqi_layer_rule clqi_layer_rules[CLQI_LAYER_RULE_COUNT];

#define CLQI_REASON_TOWER "vision or audio tower"

/* For a layer in a tower that only the model's type gives away, the length of the tower's name; otherwise 0. */
size_t clqi_unmarked_tower_length(const char *model_type, const char *name);

typedef enum clqi_expert_order {
    CLQI_EXPERTS_UNKNOWN,
    CLQI_EXPERTS_OUT_IN, /* [experts, outputs, inputs], gate before up */
    CLQI_EXPERTS_IN_OUT, /* [experts, inputs, outputs], gate before up; a quantized model has a module each */
} clqi_expert_order;

/* How a model_type stores experts.gate_up_proj and experts.down_proj. */
clqi_expert_order clqi_expert_order_of(const char *model_type);

/* Whether transformers 5 reads each layer's `weight` as it builds this model, which a packed layer lacks. */
bool clqi_loader_needs_weights(const char *model_type);

/* Whether the model is of GPT-2's family, by its type or by this tensor. */
bool clqi_is_conv1d(const char *model_type, const clqi_stored_tensor *tensor);

/* The length of the module in a name that ends with ".weight"; otherwise 0. */
size_t clqi_module_length(const char *name);

bool clqi_name_ends_with(const char *name, const char *suffix);

/* `names` ends with NULL. */
bool clqi_name_is_among(const char *name, const char *const *names);

/* The first dotted part that is a number and has more after it; NULL if there is none. */
const char *clqi_block_number(const char *name, size_t length);

/* For layers that runtimes fuse into one matrix, a number that those of one parent share; otherwise 0. */
size_t clqi_fused_set(const char *module, size_t length);

/* For a layer of a numbered expert, the length of the name up to "experts"; otherwise 0. */
size_t clqi_experts_length(const char *module, size_t length);

/* Skips the leading parts that loaders add, drop and reorder, such as "model.". */
const char *clqi_without_wrappers(const char *name);

/* Those parts, as a regular expression. */
#define CLQI_WRAPPERS_EXPRESSION "((model|language_model)\\.)*"

#endif
