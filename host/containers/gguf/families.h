/* The families that can be converted: their GGUF architecture, and each tensor's two names and its shape. */
#ifndef CLQI_CONTAINERS_GGUF_FAMILIES_H
#define CLQI_CONTAINERS_GGUF_FAMILIES_H

#include <jansson.h>

#include "base/text.h"

typedef enum clqi_gguf_axis {
    CLQI_AXIS_NONE,
    CLQI_AXIS_WIDTH,
    CLQI_AXIS_TOKENS,
    CLQI_AXIS_POSITIONS,
    CLQI_AXIS_HEAD,
    CLQI_AXIS_QUERIES,
    CLQI_AXIS_KEYS,
    CLQI_AXIS_FUSED_QKV,
    CLQI_AXIS_FEED_FORWARD,
    CLQI_AXIS_EXPERT_FEED_FORWARD,
    CLQI_AXIS_EXPERTS,
    CLQI_AXIS_COUNT,
} clqi_gguf_axis;

/* A weight, and perhaps its bias. Lists end with a NULL name. */
typedef struct clqi_gguf_module {
    const char *name;
    const char *hub_names[2]; /* the usual one first. '#' stands for an expert's number */
    clqi_gguf_axis rows;
    clqi_gguf_axis columns; /* none for a norm */
} clqi_gguf_module;

typedef struct clqi_gguf_family {
    const char *model_type;
    const char *class_name;
    const char *architecture;
    const clqi_gguf_module *outer;     /* outside the layers */
    const clqi_gguf_module *layers[4]; /* in each layer; ends with NULL */
    const char *biases;                /* the modules that may have one, with spaces around each */
    const char *defaults;              /* JSON: what transformers takes for a field that the config omits */
    const char *assumed;               /* JSON: for some fields, the values that llama.cpp computes rightly */
    bool interleaves_heads;            /* the rows of q and k are reordered within each head */
    bool is_gemma;                     /* its norms are stored with 1 added, and most layers have a sliding window */
    bool is_gpt2;                      /* it has its own names, a bias everywhere, and transposed matrices */
} clqi_gguf_family;

/* NULL if it is not known. A model with a tower has its language model's. */
const clqi_gguf_family *clqi_gguf_family_of_config(const json_t *config);
const clqi_gguf_family *clqi_gguf_family_of_architecture(const char *architecture, bool has_experts);

/* The usual names of linear layers, for finding the importances of a family that is not known. */
extern const clqi_gguf_family clqi_gguf_usual_names;

/* Appends the model types, separated by commas. */
void clqi_gguf_list_families(clqi_text *text);

/* What a tensor is in its family. */
typedef struct clqi_gguf_slot {
    const clqi_gguf_module *module;
    bool is_in_layer;
    bool is_bias;
    uint64_t layer;
    uint64_t expert;
} clqi_gguf_slot;

/* These give false for a name that the family lacks. */
bool clqi_gguf_slot_of_hub_name(const clqi_gguf_family *family, const char *name, clqi_gguf_slot *slot);
bool clqi_gguf_slot_of_name(const clqi_gguf_family *family, const char *name, clqi_gguf_slot *slot);

clqi_text clqi_gguf_name(const clqi_gguf_slot *slot);
clqi_text clqi_gguf_hub_name(const clqi_gguf_family *family, const clqi_gguf_slot *slot);

/* Whether GGUF holds it as one tensor of all experts. */
bool clqi_gguf_is_stacked(const clqi_gguf_module *module);

#endif
