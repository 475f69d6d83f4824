/* The type of each tensor of a GGUF output, from its mix and the user's wishes. */
#ifndef CLQI_CONTAINERS_GGUF_TYPES_H
#define CLQI_CONTAINERS_GGUF_TYPES_H

#include "containers/gguf/mixes.h"
#include "containers/gguf/source.h"
#include "model/plan.h"

/* What the options ask for one of the GGUF model's tensors, whatever the mix. */
typedef struct clqi_gguf_wish {
    const clq_gguf_type *type; /* NULL leaves it to the mix */
    const char *why_kept;      /* if it may not be quantized */
} clqi_gguf_wish;

/* Fills `wishes`, which starts zeroed and has an element for each of the GGUF model's tensors. */
clq_status clqi_gguf_read_wishes(const clqi_gguf_source *source, const clq_checkpoint_options *options,
                                 const clqi_notifier *notifier, clqi_gguf_wish *wishes, clq_error *error);

typedef struct clqi_gguf_request {
    const clqi_gguf_source *source;
    const clq_checkpoint_options *options;
    const clqi_notifier *notifier;
    const clqi_gguf_wish *wishes;
    bool has_importances;
} clqi_gguf_request;

/* Makes the plan of one output, and adds each tensor with its type to `output`. */
clq_status clqi_gguf_plan_mix(const clqi_gguf_request *request, const clqi_mix *mix, clqi_plan *plan, clqi_gguf *output,
                              clq_error *error);

#endif
