/* Rounding weights with calibration data, so that a layer's output changes least. docs/rounding.md defines the
 * arithmetic.
 *
 * A stage is the set of matrices that read one input, each stored as [outputs, inputs]. Sum its activations in a
 * clq_moments, factor that into a clq_rounding, and give each matrix to clq_quantize_rounded(), whole or in tiles of
 * rows. The same tokens in the same order give the same bits, whatever the device, the batches and the tiles. */
#ifndef CLQUANT_ROUNDING_H
#define CLQUANT_ROUNDING_H

#include "clquant/quantize.h"

typedef struct clq_moments_options {
    size_t size;
    uint64_t inputs; /* the columns of each matrix */
    /* The rows of each matrix, which are copied. Only `misses` and `targets` need them. */
    const uint64_t *matrix_rows;
    size_t matrix_count;
} clq_moments_options;

#define CLQ_MOMENTS_OPTIONS(...) (&(clq_moments_options){.size = sizeof(clq_moments_options), __VA_ARGS__})

/* A batch of tokens. Each tensor is dense f32, f16 or bf16, with a row for each token; the axes before its last are
 * flattened. Only `inputs` is needed. Every batch of one clq_moments has the same choice of `original_inputs`, `misses`
 * and `targets`, which make the rounding correct the error of earlier layers too.
 *
 * With W the stage's matrices stacked in order, a token's miss is W (original_inputs - inputs) + misses, or else
 * targets - W inputs. `original_inputs` is the cheaper form when W has more rows than columns. */
typedef struct clq_activation_batch {
    size_t size;
    const clq_tensor *inputs;          /* [tokens, inputs]: from the model as quantized so far */
    const clq_tensor *original_inputs; /* [tokens, inputs]: from the original model */
    const clq_tensor *misses;          /* [tokens, rows of W]: the whole miss, or only the residual stream's drift */
    const clq_tensor *targets;         /* [tokens, rows of W]: the outputs wanted, less any bias; it stands alone */
    const clq_tensor *token_weights;   /* [tokens]: multiplies each of the token's rows; NULL means 1 */
} clq_activation_batch;

#define CLQ_ACTIVATION_BATCH(...) (&(clq_activation_batch){.size = sizeof(clq_activation_batch), __VA_ARGS__})

/* Sums that the caller has made, as dense f32. With x a token's inputs and w its weight, each sums w^2 times a
 * product. The same choices hold as for a batch. */
typedef struct clq_moment_sums {
    size_t size;
    uint64_t tokens;
    const clq_tensor *hessian;      /* [inputs, inputs]: x x^T */
    const clq_tensor *input_misses; /* [inputs, inputs]: (original_inputs - x) x^T */
    const clq_tensor *misses;       /* [rows of W, inputs]: misses x^T */
    const clq_tensor *targets;      /* [rows of W, inputs]: targets x^T */
} clq_moment_sums;

#define CLQ_MOMENT_SUMS(...) (&(clq_moment_sums){.size = sizeof(clq_moment_sums), __VA_ARGS__})

/* One stage's sums, on the context's device. It serves one thread at a time. Destroy it before its context. */
typedef struct clq_moments clq_moments;

CLQ_API clq_status clq_moments_create(clq_context *context, const clq_moments_options *options, clq_moments **moments,
                                      clq_error *error);

/* NULL is allowed. */
CLQ_API void clq_moments_destroy(clq_moments *moments);

/* A NaN or an infinity is CLQ_NOT_FINITE, which names its tensor and position. After any failure but
 * CLQ_INVALID_ARGUMENT, the moments can only be destroyed. */
CLQ_API clq_status clq_moments_add(clq_moments *moments, const clq_activation_batch *batch, clq_error *error);
CLQ_API clq_status clq_moments_add_sums(clq_moments *moments, const clq_moment_sums *sums, clq_error *error);

/* Adds `weight` times the Hessian of `other`, as if from tokens with no miss: for an expert that saw few tokens. Both
 * have the same context and inputs. The count of tokens stays. Blend after the last batch. */
CLQ_API clq_status clq_moments_blend(clq_moments *moments, const clq_moments *other, float weight, clq_error *error);

CLQ_API uint64_t clq_moments_tokens(const clq_moments *moments);

/* Writes the Hessian's diagonal, a float for each input: that channel's weighted sum of squares. */
CLQ_API clq_status clq_moments_importances(const clq_moments *moments, float *importances, clq_error *error);

typedef struct clq_rounding_options {
    size_t size;
    float damping;    /* the share of the mean diagonal that is first added to the Hessian's diagonal; 0 means 0.01 */
    float correction; /* the share of the miss to make up for, at most 1; 0 means 0.5, and below 0 means none */
    bool positive_scales; /* symmetric integers get no negative scale, for a loader that cannot take one */
    /* The format that it will be used for, if known. Small groups then stay together in the order of rounding, and
     * their scales are chosen with the feedback in view, which loses less. Any other format still works. */
    const clq_quantize_options *format;
} clq_rounding_options;

#define CLQ_ROUNDING_OPTIONS(...) (&(clq_rounding_options){.size = sizeof(clq_rounding_options), __VA_ARGS__})

/* Later versions add fields at the end. */
typedef struct clq_rounding_info {
    uint64_t inputs;
    uint64_t tokens;
    uint64_t dead_inputs;    /* channels that were always zero; their weights are rounded to nearest */
    float damping;           /* the share that passed */
    uint32_t damping_raises; /* how often it had to be raised tenfold */
} clq_rounding_info;

/* A factored Hessian with its corrections. It never changes, so threads may share it, each with a context of its own.
 * Destroy it before the context of its moments. */
typedef struct clq_rounding clq_rounding;

/* `options` may be NULL. The moments stay as they are, and may be destroyed at once. */
CLQ_API clq_status clq_rounding_create(const clq_moments *moments, const clq_rounding_options *options,
                                       clq_rounding **rounding, clq_error *error);

/* NULL is allowed. */
CLQ_API void clq_rounding_destroy(clq_rounding *rounding);

/* Valid as long as the rounding. */
CLQ_API const clq_rounding_info *clq_rounding_describe(const clq_rounding *rounding);

/* As clq_quantize(), for `weights` that are the rows from `first_row` on of the stage's matrix number `matrix`. The
 * layout is rows. Scales come from a weighted search whatever the scale rule, unless they are given. The options take
 * no importances.
 *
 * Tiles of 256 rows or more run fastest. For the bits not to depend on the tiles, each holds whole groups, and a scale
 * that spans the matrix is given: nvfp4's global_scale, or given_scales. */
CLQ_API clq_status clq_quantize_rounded(clq_context *context, const clq_rounding *rounding, size_t matrix,
                                        uint64_t first_row, const clq_tensor *weights,
                                        const clq_quantize_options *options, const clq_quantized *output,
                                        clq_error *error);

#endif
