/* The family table: what is known about each model architecture. */
#ifndef CLQI_MODEL_FAMILY_H
#define CLQI_MODEL_FAMILY_H

#include "io/tensor_table.h"

/* The roles before CLQI_ROLE_EXPERT_STACK are of matrices named MODULE.weight. */
typedef enum clqi_role {
    CLQI_ROLE_LINEAR, /* in a transformer layer */
    CLQI_ROLE_EMBEDDING,
    CLQI_ROLE_NORM,
    CLQI_ROLE_DRAFT,
    CLQI_ROLE_TOWER,
    CLQI_ROLE_PROJECTOR,
    CLQI_ROLE_ROUTER,
    CLQI_ROLE_HEAD,
    CLQI_ROLE_OUTSIDE_LAYERS,
    CLQI_ROLE_EXPERT_STACK, /* one that could not be split */
    CLQI_ROLE_CONVOLUTION,
    CLQI_ROLE_VECTOR,
    CLQI_ROLE_OTHER,
} clqi_role;

/* As reports give it. */
const char *clqi_role_name(clqi_role role);

static inline bool clqi_role_is_matrix(clqi_role role)
{
    return role < CLQI_ROLE_EXPERT_STACK;
}

typedef struct clqi_role_rule {
    clqi_role role;
    const char *pattern; /* of a module's name; see model/pattern.h */
} clqi_role_rule;

/* How experts.gate_up_proj and experts.down_proj are stored. The gate comes before up. */
typedef enum clqi_expert_order {
    CLQI_EXPERTS_UNKNOWN,
    CLQI_EXPERTS_OUT_IN, /* [experts, outputs, inputs] */
    CLQI_EXPERTS_IN_OUT, /* [experts, inputs, outputs]; a quantized model has a module for each expert */
} clqi_expert_order;

/* A field that a row leaves out is the default row's. */
typedef struct clqi_family {
    const char *model_type;        /* a glob */
    const clqi_role_rule *roles;   /* the first match counts; ends with a NULL pattern */
    const char *const *fused_sets; /* each lists sibling modules, with spaces around them; ends with NULL */
    const char *tower;             /* a top-level module that is a tower although its name does not say so */
    clqi_expert_order experts;
    bool is_transposed;        /* its matrices are stored as [inputs, outputs], which is GPT-2's Conv1D */
    bool loader_reads_weights; /* transformers 5 reads each `weight` as it builds the model; a packed layer has none */
} clqi_family;

extern const clqi_family clqi_default_family;

/* The default row if there is no other. */
const clqi_family *clqi_family_find(const char *model_type);

/* Whether the tensor is of a Conv1D, by its family or by its name and shape. */
bool clqi_family_transposes(const clqi_family *family, const clqi_stored_tensor *tensor);

#endif
