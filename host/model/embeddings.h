/* The table of token embeddings, and the head that may share it. */
#ifndef CLQI_MODEL_EMBEDDINGS_H
#define CLQI_MODEL_EMBEDDINGS_H

#include "model/source.h"

#define CLQI_HEAD_NAME "lm_head.weight"
#define CLQI_TIED_TABLE_NAME "model.embed_tokens.weight"

/* Whether this is the model's only embedding with a row for each token. It needs the roles. */
bool clqi_is_token_table(const clqi_model *model, size_t tensor);

/* Whether the model gives embeddings or classes, and no tokens. */
bool clqi_model_is_encoder(const clqi_model *model);

/* Whether loaders give the token table to another module too. They can do that only with floats. */
bool clqi_model_shares_token_table(const clqi_model *model);

/* Whether the tensor is a head that clqi_source_untie_head() made independent. */
bool clqi_is_untied_head(const clqi_model *model, size_t tensor);

/* Gives a language model whose head is its token table a head of its own, with the same values, so that both can be
 * quantized. Any other model stays as it is. It needs the roles, and must come before any plan. */
clq_status clqi_source_untie_head(clqi_source *source, clq_error *error);

#endif
