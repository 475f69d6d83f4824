/* llama.cpp's mixes: which type each tensor of a model gets. */
#ifndef CLQI_CONTAINERS_GGUF_MIXES_H
#define CLQI_CONTAINERS_GGUF_MIXES_H

#include "io/gguf.h"

typedef struct clqi_mix_rule clqi_mix_rule;

typedef struct clqi_mix {
    const char *name;
    uint32_t file_type; /* general.file_type */
    const char *base;   /* the type of a matrix that no rule is for; NULL keeps every tensor's own */
    const clqi_mix_rule *rules;
    bool raises_output_of_eight; /* attn_output is Q5_K in a model of eight experts */
} clqi_mix;

/* NULL past the last. */
const clqi_mix *clqi_mix_at(size_t index);

/* Takes any letter case, and llama-quantize's short names such as Q4_K. */
clq_status clqi_mix_find(const char *name, size_t length, const clqi_mix **mix, clq_error *error);

/* A type that clquant can write. */
clq_status clqi_gguf_type_parse(const char *name, const clq_gguf_type **type, clq_error *error);

/* Why llama.cpp needs the tensor as it is; NULL for a matrix that may be quantized. */
const char *clqi_gguf_why_kept(const clqi_gguf_tensor *tensor);

/* Fills `types`, which has an element for each tensor, as if rows of any length could take any type. */
clq_status clqi_mix_apply(const clqi_mix *mix, const clqi_gguf *gguf, bool has_importances, const clq_gguf_type **types,
                          clq_error *error);

/* `type`, or what stands in for it if its block does not divide the row. */
const clq_gguf_type *clqi_gguf_type_for_row(const clq_gguf_type *type, uint64_t columns);

bool clqi_gguf_is_embedding(const char *name);

/* Whether the tensor gives the logits: output.weight, or the embedding of a model without one. */
bool clqi_gguf_is_head(const clqi_gguf *gguf, const char *name);

#endif
