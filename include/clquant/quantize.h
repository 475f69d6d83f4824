/* Quantizing and dequantizing one tensor. docs/formats.md defines every scheme, rule and layout.
 * A tensor of any rank is rows x columns, the columns being its last axis. Tensors here must be dense. */
#ifndef CLQUANT_QUANTIZE_H
#define CLQUANT_QUANTIZE_H

#include "clquant/context.h"

typedef enum clq_scale_rule {
    CLQ_RULE_DEFAULT = 0, /* the scheme's own */
    CLQ_RULE_FLOOR = 1,
    CLQ_RULE_RCEIL = 2,
    CLQ_RULE_EVEN = 3,
    CLQ_RULE_MAX = 4,
    CLQ_RULE_SEARCH = 5,
    CLQ_RULE_SIGNED = 6, /* symmetric integers in groups: a search whose scales may be negative */
} clq_scale_rule;

typedef enum clq_layout {
    CLQ_LAYOUT_DEFAULT = 0, /* rows */
    CLQ_LAYOUT_ROWS = 1,
    CLQ_LAYOUT_NZ = 2,
    CLQ_LAYOUT_SWIZZLED = 3,
} clq_layout;

typedef enum clq_arithmetic {
    CLQ_ARITHMETIC_DEFAULT = 0, /* divide */
    CLQ_ARITHMETIC_DIVIDE = 1,
    CLQ_ARITHMETIC_RECIPROCAL = 2,
} clq_arithmetic;

/* Which values share a scale. */
typedef enum clq_grouping {
    CLQ_GROUPING_DEFAULT = 0,    /* the scheme's own, or runs of `group_size` columns */
    CLQ_GROUPING_TENSOR = 1,     /* all of them (float-scaled schemes) */
    CLQ_GROUPING_AXIS = 2,       /* those at one index of `axis` (float-scaled schemes) */
    CLQ_GROUPING_BLOCK_AXIS = 3, /* blocks that run along `axis` (MX schemes) */
} clq_grouping;

typedef enum clq_scale_format {
    CLQ_SCALE_E8M0 = 1,  /* MX */
    CLQ_SCALE_E4M3 = 2,  /* NVFP4, with a global scale */
    CLQ_SCALE_FLOAT = 3, /* integers and FP8 */
} clq_scale_format;

typedef struct clq_scheme_info {
    const char *name;
    const char *summary;
    uint32_t bits; /* of one element */
    bool is_integer;
    clq_scale_format scale_format;
    uint32_t block_rows;
    uint32_t block_columns;  /* 0: a whole row */
    clq_scale_rule rules[5]; /* the default first; ends at CLQ_RULE_DEFAULT */
} clq_scheme_info;

/* The scheme table, row by row; NULL past its end. Rows are static. */
CLQ_API const clq_scheme_info *clq_scheme_at(size_t index);

/* The parsers list the valid names in their error. The names of unknown values are NULL. */
CLQ_API clq_status clq_scheme_find(const char *name, const clq_scheme_info **scheme, clq_error *error);
CLQ_API clq_status clq_scale_rule_parse(const char *name, clq_scale_rule *rule, clq_error *error);
CLQ_API clq_status clq_layout_parse(const char *name, clq_layout *layout, clq_error *error);
CLQ_API clq_status clq_arithmetic_parse(const char *name, clq_arithmetic *arithmetic, clq_error *error);
CLQ_API const char *clq_scale_rule_name(clq_scale_rule rule);
CLQ_API const char *clq_layout_name(clq_layout layout);
CLQ_API const char *clq_arithmetic_name(clq_arithmetic arithmetic);

typedef struct clq_quantize_options {
    size_t size;
    const char *scheme;
    clq_scale_rule scale_rule;
    clq_layout layout;
    clq_arithmetic arithmetic; /* float-scaled schemes */
    clq_grouping grouping;
    uint64_t group_size;   /* float-scaled schemes; a short last group is allowed */
    int32_t axis;          /* negative counts from the end */
    clq_dtype scale_dtype; /* of float scales: f32 (default), f16 or bf16. Codes come from the stored scale */
    float global_scale;    /* nvfp4; 0 derives it from the tensor */
    bool asymmetric;       /* integers in groups: codes and zero points are unsigned, as uint8's always are */
    bool biased_codes;     /* signed integers are stored as q + 2^(bits - 1), as in compressed-tensors */
    bool given_scales;     /* the output's scales and zero points are read, not written (float-scaled schemes) */
    bool allow_not_finite; /* MX: encode NaN and infinity. Otherwise they are CLQ_NOT_FINITE, naming the first */
    /* How much each column's error matters to a search: the mean square of the activations that multiply it, in any
     * unit. In host memory, finite and not negative. NULL means that all matter alike. */
    const float *importances;
    uint64_t importance_count; /* the number of columns */
} clq_quantize_options;

#define CLQ_QUANTIZE_OPTIONS(...) (&(clq_quantize_options){.size = sizeof(clq_quantize_options), __VA_ARGS__})

/* A quantized tensor. A part that the scheme lacks has the dtype CLQ_DTYPE_DEFAULT. */
typedef struct clq_quantized {
    clq_tensor codes;        /* u8, or i8 for unbiased 8-bit integers */
    clq_tensor scales;       /* u8 (E8M0, E4M3) or a float dtype */
    clq_tensor zero_points;  /* i32, shaped as the scales */
    clq_tensor global_scale; /* f32 [1] */
    uint32_t rank;           /* of the original */
    uint64_t shape[CLQ_MAX_RANK];
    union {
        clq_quantize_options options; /* with every default resolved, and a static scheme name */
        uint64_t reserved[24];
    };
} clq_quantized;

/* Checks the options against the input's rank and shape, and fills `output` with everything but memory. The caller then
 * points each part at clq_tensor_bytes() of host or device memory. */
CLQ_API clq_status clq_quantized_describe(const clq_tensor *input, const clq_quantize_options *options,
                                          clq_quantized *output, clq_error *error);

/* Gives each described part host memory, which clq_quantized_free() releases. */
CLQ_API clq_status clq_quantized_allocate(clq_quantized *quantized, clq_error *error);
CLQ_API void clq_quantized_free(clq_quantized *quantized);

/* Quantizes f32, f16 or bf16 `input` into the caller's buffers, which clq_quantized_describe() sizes. NULL `options`
 * means output->options. Returns when the result is complete and verified, and keeps no argument. */
CLQ_API clq_status clq_quantize(clq_context *context, const clq_tensor *input, const clq_quantize_options *options,
                                const clq_quantized *output, clq_error *error);

/* `output` is f32, f16 or bf16, and has the original's shape. */
CLQ_API clq_status clq_dequantize(clq_context *context, const clq_quantized *input, const clq_tensor *output,
                                  clq_error *error);

/* The least and greatest value, widened to hold zero: the first pass of a scheme whose scale spans many tiles.
 * A NaN or an infinity is CLQ_NOT_FINITE. */
CLQ_API clq_status clq_tensor_extremes(clq_context *context, const clq_tensor *input, float *least, float *greatest,
                                       clq_error *error);

/* The global scale that nvfp4 derives from a tensor's largest magnitude. */
CLQ_API float clq_nvfp4_global_scale(float largest_magnitude);

#endif
