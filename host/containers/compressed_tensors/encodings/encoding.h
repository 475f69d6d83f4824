/* Weights that are stored quantized, by compressed-tensors or another tool: recognising them, and decoding them.
 * docs/quantized-inputs.md gives each layout. */
#ifndef CLQI_CONTAINERS_COMPRESSED_TENSORS_ENCODINGS_ENCODING_H
#define CLQI_CONTAINERS_COMPRESSED_TENSORS_ENCODINGS_ENCODING_H

#include "containers/compressed_tensors/stored_names.h"
#include "model/source.h"

#define CLQI_NO_DECODER \
    "; start from the original model, or from one in FP8, MXFP4, NVFP4, GPTQ, AWQ or compressed-tensors"

typedef enum clqi_method {
    CLQI_METHOD_UNSTATED,
    CLQI_METHOD_COMPRESSED_TENSORS,
    CLQI_METHOD_FP8,
    CLQI_METHOD_MXFP4,
    CLQI_METHOD_MODELOPT,
    CLQI_METHOD_GPTQ,
    CLQI_METHOD_AWQ,
} clqi_method;

/* What a model's config says that its tensors' shapes do not show. */
typedef struct clqi_stated_encoding {
    clqi_method method;
    uint64_t block[2];   /* of FP8 scales */
    uint32_t widths;     /* bit n is set if some integers have n bits */
    uint64_t group_size; /* of GPTQ and AWQ; 0 for a whole row */
    bool has_overrides;  /* some modules differ from all this */
    bool is_symmetric;
    bool is_gptq_v1; /* its zero points are stored less one */
} clqi_stated_encoding;

/* Refuses a config that announces a quantization with no decoder here. */
clq_status clqi_stated_encoding_read(const clqi_stored_names *names, clqi_stated_encoding *stated, clq_error *error);

typedef enum clqi_stored_kind {
    CLQI_KIND_PLAIN,
    CLQI_KIND_CODES,            /* it stands for a weight */
    CLQI_KIND_ACCESSORY,        /* scales and the like, which vanish with the codes */
    CLQI_KIND_ACTIVATION_SCALE, /* so do these, but no decoded weight holds them */
} clqi_stored_kind;

/* Refuses what looks quantized but cannot be decoded. */
clq_status clqi_stored_kind_of(const clqi_stored_names *names, const clqi_stated_encoding *stated,
                               const clqi_stored_tensor *tensor, clqi_stored_kind *kind, clq_error *error);

typedef enum clqi_encoding_layout {
    CLQI_ENCODING_NONE,
    CLQI_ENCODING_NATIVE,     /* codes and scales are as clq_dequantize() takes them */
    CLQI_ENCODING_FP8_BLOCKS, /* E4M3 codes; a float or an exponent for each block, of any size */
    CLQI_ENCODING_MODELOPT,   /* NVFP4 whose global scale multiplies */
    CLQI_ENCODING_PACKED,     /* integers: each row is a stream of bits, and so is each column of zero points */
    CLQI_ENCODING_GPTQ,       /* the same, with every tensor transposed */
    CLQI_ENCODING_AWQ,        /* [inputs, outputs], eight interleaved outputs in a word */
} clqi_encoding_layout;

typedef struct clqi_encoding {
    clqi_encoding_layout layout;
    clqi_stored_part codes, scales, zero_points, global_scale;
    clqi_stored_part group_index; /* each column's group, where groups are not contiguous */
    clq_quantize_options format;  /* decodes a native layout; only describes the others */
    uint64_t shape[2];            /* [outputs, inputs]; a stack's experts follow one another */
    uint64_t experts;             /* in a stack; otherwise 0 */
    uint64_t block[2];            /* the rows and columns that share a scale, unless the layout is native */
    uint32_t bits;
    bool is_symmetric; /* the config says so, although zero points are stored */
    bool is_gptq_v1;
} clqi_encoding;

clq_status clqi_encoding_describe(const clqi_stored_names *names, const clqi_stated_encoding *stated,
                                  clqi_stored_part codes, clqi_encoding *encoding, clq_error *error);

/* Writes the name of the weight that the codes stand for. */
void clqi_encoding_name(const clqi_encoding *encoding, char *name, size_t size);

/* Reads start at a multiple of this many rows. */
uint64_t clqi_encoding_row_step(const clqi_encoding *encoding);

/* Decodes whole rows on the reader's device. `values` is a matrix of floats. A stack, which is stored as
 * [experts, outputs, inputs], gives the rows of [experts, inputs, outputs], as gpt-oss has them in floats. */
clq_status clqi_decode_rows(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row,
                            const clq_tensor *values, clq_error *error);

#endif
