/* The family table: what is known about each model architecture. `./dev sweep` tests it against transformers. */
#ifndef CLQI_MODEL_FAMILY_H
#define CLQI_MODEL_FAMILY_H

#include <jansson.h>

#include "io/tensor_table.h"

/* The roles before CLQI_ROLE_EXPERT_STACK are of matrices named MODULE.weight. */
typedef enum clqi_role {
    CLQI_ROLE_LINEAR, /* in a transformer layer */
    CLQI_ROLE_EMBEDDING,
    CLQI_ROLE_NORM,
    CLQI_ROLE_SPECIAL,     /* transformers makes something else of it than one linear layer */
    CLQI_ROLE_UNQUANTIZED, /* vLLM builds it unquantized */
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

/* How experts.gate_up_proj and experts.down_proj are stored. The gate comes before up. */
typedef enum clqi_expert_order {
    CLQI_EXPERTS_UNKNOWN,
    CLQI_EXPERTS_OUT_IN, /* [experts, outputs, inputs]; transformers 5 stacks the experts that a file has apart */
    CLQI_EXPERTS_IN_OUT, /* [experts, inputs, outputs]; a quantized model has a module for each expert */
} clqi_expert_order;

/* The loader in these is transformers 5. */
typedef enum clqi_trait {
    CLQI_TESTED = 1 << 0,
    CLQI_TRANSPOSED = 1 << 1,          /* its matrices are [inputs, outputs], which is GPT-2's Conv1D */
    CLQI_READS_WEIGHTS = 1 << 2,       /* the loader's set-up reads `weight`, which a packed layer lacks */
    CLQI_TOWER_READS_WEIGHTS = 1 << 3, /* the same, for a tower; it comes from the tower's own row */
    CLQI_MIXES_TYPES = 1 << 4,         /* decoding the weights after loading leaves tensors in the wrong type */
    CLQI_CONVERTS_WEIGHTS = 1 << 5,    /* the loader joins, splits or turns weights that are not quantized */
    CLQI_HIDDEN_LINEARS = 1 << 6, /* the loader's layers hold linear layers that no matrix in the file stands for */
    CLQI_WANTS_STACKS = 1 << 7,   /* the loader takes experts only as one tensor */
    CLQI_NEVER_LOADS = 1 << 8,    /* the loader fails on it, unless each layer that it splits is quantized */
    CLQI_NEVER_STACKED = 1 << 9,  /* transformers 4 takes experts only apart, so those left alone are split too */
    CLQI_JOINS_EXPERTS = 1 << 10, /* the loader stacks experts, although no order is given to split them */
    CLQI_VLLM_PACKS_EMBEDDING = 1 << 11, /* vLLM takes its token embeddings quantized */
    CLQI_VLLM_HIDES_EMBEDDING = 1 << 12, /* vLLM matches them against no name, but only against their class */
    CLQI_TAKES_NO_PACKED = 1 << 13,      /* its set-up reads `weight`, and decoding as it reads fails on its buffers */
    CLQI_SCALES_EMBEDDING = 1 << 14,     /* transformers 4 sets its embedding up again, and then reads `weight` */
    CLQI_SPLITS_SCALES = 1 << 15, /* the loader fails to split a layer unless some layer of its kind has scales */
} clqi_trait;

/* A type has the fields and traits of every row that names it. Lists have spaces between their words. */
typedef struct clqi_family {
    const char *model_types;
    const char *renames;         /* by transformers 5; see model/loader_names.h */
    const char *vllm_renames;    /* those that vLLM does not apply to `targets` and `ignore` itself */
    const char *fused_sets;      /* with commas between them. One holds wherever its first module is */
    const char *special;         /* a pattern of the modules with CLQI_ROLE_SPECIAL; see model/pattern.h */
    const char *f32_modules;     /* parts of the names of what it holds in f32, besides the usual ones */
    const char *tower;           /* a top-level module that is a tower although its name does not say so */
    const char *expert_matrices; /* the gate, up and down matrices, unless they are gate_proj, up_proj and down_proj */
    clqi_expert_order experts;
    unsigned traits;
} clqi_family;

/* Each table ends with a row that names no type. */
extern const clqi_family clqi_family_facts[], clqi_family_renames[], clqi_tested_families[];

/* It is all zeros for an unknown type. */
clqi_family clqi_family_find(const char *model_type);

/* The family of a config's model_type, completed by those of the models inside it. `config` may be NULL. */
clqi_family clqi_family_of(const json_t *config);

/* Whether the tensor is of a Conv1D, by its family or by its name and shape. */
bool clqi_family_transposes(const clqi_family *family, const clqi_stored_tensor *tensor);

/* Whether transformers 5 holds all of a layer's experts in one parameter. Most do, so it is assumed of unknown ones. */
bool clqi_family_fuses_experts(const clqi_family *family);

/* Whether the first `length` bytes of `word` are in a list. The list ends at a comma too. */
bool clqi_is_listed(const char *list, const char *word, size_t length);

#endif
