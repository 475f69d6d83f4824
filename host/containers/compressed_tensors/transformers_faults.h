/* What transformers 5 cannot load, by family and scheme. `./dev sweep` follows the advice in each fault. */
#ifndef CLQI_COMPRESSED_TENSORS_TRANSFORMERS_FAULTS_H
#define CLQI_COMPRESSED_TENSORS_TRANSFORMERS_FAULTS_H

#include "base/text.h"
#include "model/model.h"

typedef struct clqi_fault {
    const char *rule;
    bool is_certain;
    const char *subject; /* the name of the first tensor that has the fault; NULL if the whole model has it */
    size_t count;
    clqi_text message; /* its last sentence is the advice */
} clqi_fault;

enum {
    CLQI_TRANSFORMERS_RULES = 12,
};

/* Each rule is there once. Starts as {0}. */
typedef struct clqi_faults {
    clqi_fault items[CLQI_TRANSFORMERS_RULES];
    size_t count;
    bool drops_floats; /* some are only because the group that it takes for the experts' is not FP8 */
} clqi_faults;

/* The target of an FP8 group that matches no module. Where no expert is quantized, transformers 5 takes that group for
 * the experts', and then keeps the floats that it joins or splits. */
#define CLQI_NO_EXPERTS "re:no experts$"

/* `config` is a quantization_config. `groups` has, for each of the model's tensors, the member of its config_groups
 * that the tensor is stored in, or NULL. */
void clqi_transformers_faults(const clqi_model *model, const json_t *config, const json_t *const *groups,
                              clqi_faults *faults);

/* Whether transformers 5 would take a group with these targets for the experts'. */
bool clqi_targets_say_experts(const json_t *targets);

/* Whether transformers 5 can load this tensor, once it is quantized, only if the config says "dequantize". */
bool clqi_needs_decoding_on_load(const clqi_model *model, size_t tensor, bool is_packed);

#endif
