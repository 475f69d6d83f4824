/* One block of a GGUF type: its fields, its bytes and its values. */
#ifndef CLQI_REFERENCE_GGUF_BLOCKS_H
#define CLQI_REFERENCE_GGUF_BLOCKS_H

#include "clquant/tensor.h"
#include "reference/gguf/types.h"

/* Fields that the type lacks are 0. */
typedef struct clqi_gguf_block {
    float d, m; /* each is an f16's value */
    int32_t s[CLQI_GGUF_MAX_RUNS], t[CLQI_GGUF_MAX_RUNS];
    int32_t codes[CLQI_GGUF_MAX_BLOCK_VALUES]; /* an integer level itself, or the index of another kind */
} clqi_gguf_block;

/* The values of a run are step x level - offset. */
typedef struct clqi_gguf_grid {
    float step, offset;
} clqi_gguf_grid;

void clqi_gguf_pack(const clqi_gguf_type *type, const clqi_gguf_block *block, uint8_t *bytes);

/* Sets those of d, m, s and t that the type has. */
void clqi_gguf_unpack_scales(const clqi_gguf_type *type, const uint8_t *bytes, clqi_gguf_block *block);

clqi_gguf_grid clqi_gguf_grid_of_run(const clqi_gguf_type *type, const clqi_gguf_block *block, uint32_t run);

float clqi_gguf_level(const clqi_gguf_type *type, int32_t code);

/* A tie goes to the even code, or for IQ4 to the greater one. */
int32_t clqi_gguf_nearest_code(const clqi_gguf_type *type, float level);

/* A finite value saturates at the largest of `dtype`. */
void clqi_gguf_decode_block(const clqi_gguf_type *type, const uint8_t *bytes, clq_dtype dtype, void *values);

#endif
