/* A Hugging Face folder as a sink: in the compressed-tensors format, or plain if the plan has no formats. */
#ifndef CLQI_COMPRESSED_TENSORS_SINK_H
#define CLQI_COMPRESSED_TENSORS_SINK_H

#include "base/notify.h"
#include "model/sink.h"

extern const clqi_container clqi_compressed_tensors;

/* Refuses a model that the format cannot describe. */
clq_status clqi_compressed_tensors_check_model(const clqi_model *model, clq_error *error);

typedef struct clqi_checkpoint_sink_options {
    const clqi_side_files *side_files;
    const clq_checkpoint_options *asked; /* recorded in each shard; NULL for a plain model */
    json_t *patterns;                    /* recorded in place of those of `asked`, unless it is NULL */
    json_t *calibration;                 /* recorded with them, unless it is NULL */
    clq_dtype float_dtype;               /* stated in the config, unless it is the default */
} clqi_checkpoint_sink_options;

/* What a shard records of the options that name tensors. NULL without memory. */
json_t *clqi_describe_patterns(const clq_checkpoint_options *options);

/* Its shards mirror the model's. Call clqi_sink_close() even if this fails. */
clq_status clqi_checkpoint_sink_open(const clqi_plan *plan, const clqi_checkpoint_sink_options *options,
                                     clqi_sink **sink, clq_error *error);

/* vLLM has no method for 8-bit experts with static activations, so these get dynamic ones. The plan must have room for
 * one more format beside each that it has. */
void clqi_fit_experts(clqi_plan *plan);

/* Beside other formats, transformers 5 takes embeddings only as bytes, and vLLM only packed. Where vLLM takes them in
 * no form, 8-bit ones become bytes. The plan must have room for one more format. */
void clqi_fit_embeddings(clqi_plan *plan);

/* Warns of what loaders will not take, and of activations other than the `wanted` ones. */
clq_status clqi_warn_of_loaders(const clqi_sink *sink, clq_activations wanted, const clqi_notifier *notifier,
                                clq_error *error);

#endif
