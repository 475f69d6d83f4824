/* Sources whose tensors have a place in a GGUF model: such a model itself, or a folder that is to become one. */
#ifndef CLQI_CONTAINERS_GGUF_SOURCE_H
#define CLQI_CONTAINERS_GGUF_SOURCE_H

#include "containers/gguf/hyperparameters.h"
#include "model/source.h"

/* How one of the source's tensors lies in the GGUF model. */
typedef struct clqi_gguf_place {
    size_t stored;      /* its index there */
    uint64_t first_row; /* an expert has only some of the rows */
    uint64_t head_rows; /* if not 0, the rows of each head are interleaved there */
    bool has_one_added;
    bool is_transposed; /* Hugging Face has it as [inputs, outputs] */
    float factor;       /* that the stored values are to be multiplied by */
    size_t origin;      /* its index in the folder's source */
} clqi_gguf_place;

typedef struct clqi_gguf_source {
    clqi_source base;
    clqi_gguf gguf;          /* for a folder, each tensor has the type that it is stored in, or F32 */
    clqi_gguf_place *places; /* one for each of the model's tensors */
    clqi_source *folder;     /* NULL for a GGUF model */
    char (*shard_names)[48]; /* that the parts of a GGUF model get in a folder */
    clqi_llama3_rope llama3; /* gives rope_freqs.weight, which no tensor of the folder does */
} clqi_gguf_source;

/* Each of these sets `source` even if it fails; release it with clqi_source_close(). */

/* A GGUF model as Hugging Face would have it, if its family is known. A type that cannot be decoded is refused. */
clq_status clqi_gguf_source_open(const char *path, clqi_source **source, clq_error *error);

/* A GGUF model with its own names and values, for writing another. A quantized tensor has the dtype u8, in which its
 * blocks can be copied. */
clq_status clqi_gguf_source_open_as_stored(const char *path, clqi_source **source, clq_error *error);

/* Takes over `folder`, and gives the tensors that llama.cpp uses, with every matrix as [outputs, inputs]. `splitter`
 * may be NULL; see tokenizer.h. */
clq_status clqi_gguf_source_convert(clqi_source *folder, const char *splitter, const clqi_notifier *notifier,
                                    clqi_source **source, clq_error *error);

/* For the three above. */
clq_status clqi_gguf_source_create(clqi_source **source, clq_error *error);
clq_status clqi_gguf_source_add(clqi_gguf_source *source, const clqi_stored_tensor *tensor,
                                const clqi_tensor_info *info, const clqi_gguf_place *place, clq_error *error);

/* What the family does to the tensor in this slot. */
clqi_gguf_place clqi_gguf_place_of(const clqi_gguf_family *family, const clqi_gguf_slot *slot, uint64_t head_rows);

/* Copies whole heads, whose rows have `row_bytes`. In GGUF's order, a head's two halves are dealt out in turn. */
void clqi_gguf_reorder_heads(const void *source, uint64_t bytes, uint64_t row_bytes, uint64_t head_rows, bool to_gguf,
                             void *target);

#endif
