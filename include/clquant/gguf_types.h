/* GGUF's quantized tensor types. docs/gguf-types.md defines them.
 *
 * Each is a scheme of clq_quantize() and clq_dequantize() whose only part is `codes`: u8, whole blocks in GGUF's byte
 * layout, so the columns must be a multiple of `block_values`. Having no separate scales, they are not rows of
 * clq_scheme_at(). */
#ifndef CLQUANT_GGUF_TYPES_H
#define CLQUANT_GGUF_TYPES_H

#include "clquant/status.h"

typedef struct clq_gguf_type {
    const char *scheme; /* for clq_quantize_options: the name, except for gguf-mxfp4 and gguf-nvfp4 */
    const char *name;   /* as llama.cpp spells it */
    uint32_t id;        /* in a file's tensor table */
    uint32_t block_values;
    uint32_t block_bytes;
} clq_gguf_type;

/* Each returns a static row, or NULL if there is none. A scheme may be in any letter case. */
CLQ_API const clq_gguf_type *clq_gguf_type_at(size_t index);
CLQ_API const clq_gguf_type *clq_gguf_type_of_scheme(const char *scheme);
CLQ_API const clq_gguf_type *clq_gguf_type_of_id(uint32_t id);

#endif
