/* Quantizing and dequantizing tensor files. docs/cast.md describes the files.
 * A tensor file is safetensors, .npy or headerless. Output appears whole or not at all. */
#ifndef CLQUANT_CAST_H
#define CLQUANT_CAST_H

#include "clquant/quantize.h"

typedef struct clq_cast_options {
    size_t size;
    /* Required. MX schemes encode NaN and infinity, whatever its allow_not_finite says. */
    const clq_quantize_options *format;
    /* The tensors to take, ending with NULL; NULL takes all. The first also names the one tensor of a .npy, headerless
     * or generated input, which is otherwise "input". */
    const char *const *tensors;
    /* Of a headerless or generated input. Without a shape, a headerless file is a vector. */
    clq_dtype dtype;
    uint32_t rank;
    const uint64_t *shape;
    /* A pattern from clq_cast_pattern_at(), in place of an input file. The values depend on nothing but these two, the
     * dtype (f32 by default), the shape and the format. */
    const char *generate;
    uint64_t seed;
    /* Float scales to use rather than derive: a safetensors file with NAME.scales and NAME.zero_points, or a folder
     * with scales.bin and zero_points.bin. Or, unless `scale` is 0, one scale and zero point for every group. */
    const char *scales;
    float scale;
    int32_t zero_point;
    bool raw;            /* the output is a folder of headerless files, for one tensor */
    bool force;          /* replace an output that exists */
    uint64_t tile_bytes; /* input in one piece of work; 0 is the default. The output does not depend on it */
} clq_cast_options;

#define CLQ_CAST_OPTIONS(...) (&(clq_cast_options){.size = sizeof(clq_cast_options), __VA_ARGS__})

typedef struct clq_dequantize_file_options {
    size_t size;
    clq_dtype dtype;            /* by default each tensor's own, except that bf16 becomes f32 in a .npy file */
    const char *const *tensors; /* those to take, ending with NULL; NULL takes all */
    bool force;
    uint64_t tile_bytes;
} clq_dequantize_file_options;

#define CLQ_DEQUANTIZE_FILE_OPTIONS(...) \
    (&(clq_dequantize_file_options){.size = sizeof(clq_dequantize_file_options), __VA_ARGS__})

/* Later versions add fields at the end of the next three structs. */
typedef struct clq_cast_summary {
    size_t tensor_count;
    size_t converted_count; /* the others were copied */
    uint64_t input_bytes;   /* of tensor data */
    uint64_t output_bytes;
    double snr_db; /* over all quantized tensors; NaN if nothing was measured */
    double seconds;
} clq_cast_summary;

typedef struct clq_cast_tensor {
    const char *name;  /* as in the file: see clq_make_printable() */
    const char *dtype; /* of the unquantized values, as safetensors spells it */
    uint32_t rank;
    const uint64_t *shape;
    const clq_quantize_options *format; /* with its defaults resolved; NULL if it was copied */
    uint64_t input_bytes;
    uint64_t output_bytes;
    double snr_db;       /* over its finite values; NaN if it was not measured */
    bool snr_is_sampled; /* a large tensor is, unless the context verifies everything */
} clq_cast_tensor;

/* What clq_cast_check() found. A block is the values that share a scale. */
typedef struct clq_cast_verdict {
    uint64_t block_count;
    uint64_t wrong_blocks;
    uint64_t wrong_padding;     /* bytes that belong to no block and differ */
    const char *details;        /* printable lines on the first wrong block; "" if all is right */
    uint64_t first_wrong_block; /* in the order of the scales in the rows layout */
    /* Other options that give exactly these files, or failing that the first wrong block; NULL if there are none. */
    const clq_quantize_options *other_format;
    bool other_format_matches_all;
} clq_cast_verdict;

typedef struct clq_cast_report clq_cast_report;

/* Writes NAME.codes, NAME.scales and so on for each float tensor, and copies the others. `input` is NULL with
 * options->generate. `report` may be NULL, and is set to NULL on failure. */
CLQ_API clq_status clq_cast(clq_context *context, const char *input, const char *output,
                            const clq_cast_options *options, clq_cast_report **report, clq_error *error);

/* Compares the headerless files in `folder` with those that clq_cast() would write. Without `input` or a pattern, the
 * input is the folder's input.bin. Files that differ are not a failure: see clq_cast_report_verdict(). */
CLQ_API clq_status clq_cast_check(clq_context *context, const char *input, const char *folder,
                                  const clq_cast_options *options, clq_cast_report **report, clq_error *error);

/* Undoes clq_cast(). An `output` that ends with .npy or .bin holds one tensor; any other is safetensors. `options` and
 * `report` may be NULL. */
CLQ_API clq_status clq_dequantize_file(clq_context *context, const char *input, const char *output,
                                       const clq_dequantize_file_options *options, clq_cast_report **report,
                                       clq_error *error);

/* Whether `path` is a checkpoint, for clq_dequantize_checkpoint(), rather than a tensor file: a folder, a name in the
 * hub cache, or a safetensors file that has quantized layers. */
CLQ_API bool clq_is_checkpoint(const char *path);

/* These are valid as long as the report. Tensors come worst first, then the unmeasured ones in the input's order, and
 * are NULL past the end. The verdict is NULL unless the report is from clq_cast_check(). */
CLQ_API const clq_cast_summary *clq_cast_report_summary(const clq_cast_report *report);
CLQ_API const clq_cast_tensor *clq_cast_report_tensor(const clq_cast_report *report, size_t index);
CLQ_API const clq_cast_verdict *clq_cast_report_verdict(const clq_cast_report *report);
CLQ_API void clq_cast_report_destroy(clq_cast_report *report);

/* The names of the patterns that can be generated; NULL past the last. */
CLQ_API const char *clq_cast_pattern_at(size_t index);

#endif
