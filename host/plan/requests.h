/* What the roles and the caller's patterns ask for each tensor. It is the same in every output. */
#ifndef CLQI_PLAN_REQUESTS_H
#define CLQI_PLAN_REQUESTS_H

#include "base/notify.h"
#include "model/sink.h"

#define CLQI_NO_OVERRIDE SIZE_MAX

typedef struct clqi_request {
    const char *why_kept; /* NULL for a candidate */
    bool is_included;
    size_t override; /* the first of the layer schemes that matches it. The embeddings' scheme counts as one more */
} clqi_request;

/* The embeddings' scheme "auto" leaves them to a size budget. */
#define CLQI_FREE_EMBEDDINGS "auto"
bool clqi_leaves_embeddings_free(const clq_checkpoint_options *options);

/* Reads the options' ignore, include, layer_schemes and embeddings. `requests` has one for each of the model's tensors.
 */
clq_status clqi_requests_match(const clqi_model *model, const clqi_container *container,
                               const clq_checkpoint_options *options, const clqi_notifier *notifier,
                               clqi_request *requests, clq_error *error);

/* Gives each tensor one of the plan's formats, or a reason to keep it. Peers are treated alike. `override_formats` has
 * the index of each layer scheme's format. */
clq_status clqi_plan_select(clqi_plan *plan, const clqi_container *container, const clqi_request *requests,
                            const size_t *override_formats, const clqi_notifier *notifier, clq_error *error);

/* Gives this type to the floats that the plan may keep, except those that loaders hold in f32. The default changes
 * nothing. */
void clqi_plan_convert_kept(clqi_plan *plan, clq_dtype dtype);

/* Gives the keys and values of every attention layer a scale for an FP8 cache. */
clq_status clqi_plan_add_cache_scales(clqi_plan *plan, clq_error *error);

/* Fails unless every static input scale and cache scale has its amax. The message names `origin`. */
clq_status clqi_plan_check_activations(const clqi_plan *plan, const char *origin, clq_error *error);

#endif
