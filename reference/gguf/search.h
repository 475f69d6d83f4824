/* Choosing every field of a block. docs/gguf-types.md describes the search. */
#ifndef CLQI_REFERENCE_GGUF_SEARCH_H
#define CLQI_REFERENCE_GGUF_SEARCH_H

#include "reference/gguf/blocks.h"

/* `importances` has one from 2^-30 to 1 for each of the block's values, or is NULL. Returns false, with `bytes` left
 * undefined, if a value is NaN or beyond clqi_gguf_largest_value(). */
bool clqi_gguf_encode_block(const clqi_gguf_type *type, const void *values, clq_dtype dtype, const float *importances,
                            uint8_t *bytes);

#endif
