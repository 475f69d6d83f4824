/* The inside of a checkpoint's sink. */
#ifndef CLQI_COMPRESSED_TENSORS_LAYOUT_H
#define CLQI_COMPRESSED_TENSORS_LAYOUT_H

#include "containers/compressed_tensors/sink.h"
#include "containers/compressed_tensors/storage.h"
#include "containers/compressed_tensors/transformers_faults.h"

/* Where one tensor lies in its shard. */
typedef struct clqi_shard_entry {
    uint32_t parts[CLQI_WEIGHT_PARTS]; /* 1 + their indices in the shard's table; 0 for none */
    /* These two are for an expert's matrix that goes into a stack of all experts. */
    uint64_t offset;
    uint64_t column_stride; /* 0 unless it is transposed there */
} clqi_shard_entry;

typedef struct clqi_checkpoint_sink {
    clqi_sink base;
    clqi_tensor_table *tables; /* one for each file */
    clqi_shard_entry *entries; /* one for each of the model's tensors */
    json_t *config;            /* NULL if the output gets none */
    size_t first_format;       /* the index of that of the config's first group */
    const clqi_side_files *side_files;
    bool narrows_to_f16; /* so loaders will decode the weights to that type */
} clqi_checkpoint_sink;

/* NULL if the tensor has no such part. */
const clqi_stored_tensor *clqi_stored_part_of(const clqi_checkpoint_sink *sink, size_t tensor, clqi_weight_part part);

/* The path of a file of the sink within the job's output; NULL without memory. Release it with free(). */
char *clqi_name_in_output(const clqi_plan *plan, const char *name);

/* Makes the model's config without its old quantization, and with the plan's. */
clq_status clqi_make_config(clqi_checkpoint_sink *sink, clq_dtype float_dtype, clq_error *error);

/* The format's member of the config_groups that were made. */
const json_t *clqi_group_of(const clqi_checkpoint_sink *sink, const clqi_format *format);

/* What transformers 5 would make of the output, by the config that was made. */
clq_status clqi_find_transformers_faults(const clqi_checkpoint_sink *sink, clqi_faults *faults, clq_error *error);

/* Without a quantization_config, transformers wants some families' experts as one [experts, inputs, outputs]. */
clq_status clqi_stack_experts(clqi_checkpoint_sink *sink, clq_error *error);

/* Experts that came in a stack and are not quantized stay in it, since more loaders take them so. */
clq_status clqi_restack_kept_experts(clqi_checkpoint_sink *sink, clq_error *error);

#endif
