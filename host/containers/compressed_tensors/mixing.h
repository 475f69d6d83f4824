/* Which formats transformers and vLLM both take side by side in one model. A size budget keeps to these. */
#ifndef CLQI_COMPRESSED_TENSORS_MIXING_H
#define CLQI_COMPRESSED_TENSORS_MIXING_H

#include "model/plan.h"

/* The schemes that a budget chooses from unless it is given a list, separated by commas. */
const char *clqi_mixable_schemes(const clqi_model *model);

/* Whether the tensor is one of those, across all layers, that loaders take only in one format. */
bool clqi_shares_format_across_layers(const clqi_model *model, size_t tensor);

/* Whether a budget should consider the token embeddings unasked. No form of them suits both loaders beside other
 * formats, so this holds only for an encoder, which they are half of and which mostly runs in transformers. It needs
 * the roles. */
bool clqi_mixes_embeddings(const clqi_model *model);

/* Whether loaders take the tensor in this format, whatever the others have. NULL asks about floats. */
bool clqi_mixes_well(const clqi_model *model, size_t tensor, const clqi_format *format);

#endif
