/* Quantizing and dequantizing a model. docs/checkpoints.md says what is read, what is quantized and what is written.
 *
 * A model is a folder of safetensors files, one such file, or ORG/NAME in the local Hugging Face cache. The output is a
 * folder that appears whole or not at all. A job that was cancelled, killed or short of disk continues where it stopped
 * when it is called again, and gives the same bytes. It runs on every device of the context, from threads of its own;
 * callbacks still run on the calling thread.
 *
 * A model can also be a GGUF file. An output whose name ends with .gguf is one, and its scheme is a mix such as Q4_K_M.
 * Several mixes go to NAME-MIX.gguf. */
#ifndef CLQUANT_CHECKPOINT_H
#define CLQUANT_CHECKPOINT_H

#include "clquant/quantize.h"
#include "clquant/team.h"

/* How the runtime that loads the checkpoint is to quantize each layer's input. */
typedef enum clq_activations {
    CLQ_ACTIVATIONS_DEFAULT = 0, /* static with a table; else dynamic for fp8 and fp8-block, and none for the rest */
    CLQ_ACTIVATIONS_NONE = 1,
    CLQ_ACTIVATIONS_DYNAMIC = 2,
    CLQ_ACTIVATIONS_STATIC = 3,
} clq_activations;

/* A pattern is "re:" and a regular expression that matches from the start of a module's name, or else a name or glob
 * that matches any run of its dotted parts. Lists end with NULL, and may be NULL. */
typedef struct clq_checkpoint_options {
    size_t size;
    /* With several, separated by commas, the input is read once and each goes to OUTPUT/SCHEME. */
    const char *scheme;
    clq_scale_rule scale_rule;        /* for each scheme that has it */
    uint64_t group_size;              /* of integers; 0 takes the largest of 128, 64 and 32 that divides every layer */
    const char *const *ignore;        /* patterns of layers to leave alone */
    const char *const *include;       /* patterns of layers to quantize that would be left alone */
    const char *const *layer_schemes; /* "PATTERN=SCHEME"; the first that matches a layer counts */
    clq_activations activations;
    const char *activation_table; /* the path of a JSON calibration table, keyed by module name */
    bool asymmetric;              /* int2 to int7, and int8-group */
    bool dry_run;                 /* plan and report only. The output may then be NULL */
    bool force;                   /* replace a finished output, or an unfinished one of another job */
    const clq_team *team;         /* divides the shards between processes that share a file system */
    uint64_t tile_bytes;          /* input in one piece of work; 0 suits the device. The output does not depend on it */
    const char *imatrix;          /* the path of llama.cpp's importance matrix, which guides the search for scales */
    const char *save_imatrix; /* where a clq_job saves the one that it measures; a .dat file gets the legacy format */
    /* The next ten are for a GGUF output, and docs/gguf.md describes them under the names of their flags. */
    const char *const *tensor_types; /* "REGEX=TYPE"; the first that is found in a tensor's GGUF name counts */
    const char *output_tensor_type;
    const char *token_embedding_type;
    const char *const *override_kv; /* "KEY=TYPE:VALUE" */
    uint64_t split_max_size;        /* in bytes; 0 is no limit */
    uint64_t split_max_tensors;
    bool keep_split;
    bool pure;
    bool leave_output_tensor;
    bool allow_requantize;
    /* These two are for a compressed-tensors output. */
    const char *embeddings; /* the scheme of the token embeddings, such as "int8"; NULL leaves them alone */
    clq_dtype dtype;        /* of the scales, and of the floats that are left alone; by default the model's */
    /* A size such as "5.5GB", "80MiB" or "4.25bpw", for which the formats are chosen: see clquant/budget.h. `scheme`
     * may then list the candidates. With several, separated by commas, each goes to OUTPUT/SIZE or NAME-SIZE.gguf. */
    const char *sizes;
    const char *plot;        /* where to save an SVG of that choice */
    const char *recipe;      /* the path of a plan to follow, in place of the options that choose formats */
    const char *save_recipe; /* where to save the job's plan, also in a dry run */
} clq_checkpoint_options;

#define CLQ_CHECKPOINT_OPTIONS(...) (&(clq_checkpoint_options){.size = sizeof(clq_checkpoint_options), __VA_ARGS__})

typedef struct clq_dequantize_checkpoint_options {
    size_t size;
    clq_dtype dtype; /* of every float tensor. By default others are copied, and quantized ones get the model's type */
    bool force;
    uint64_t tile_bytes;
} clq_dequantize_checkpoint_options;

#define CLQ_DEQUANTIZE_CHECKPOINT_OPTIONS(...) \
    (&(clq_dequantize_checkpoint_options){.size = sizeof(clq_dequantize_checkpoint_options), __VA_ARGS__})

/* One output folder. Later versions add fields at the end. */
typedef struct clq_checkpoint_summary {
    const char *path;   /* NULL in a dry run without an output */
    const char *scheme; /* NULL when dequantizing */
    size_t tensor_count;
    size_t converted_count;         /* tensors that were quantized, or dequantized */
    uint64_t input_bytes;           /* of tensor data */
    uint64_t converted_input_bytes; /* those of the converted tensors */
    uint64_t output_bytes;          /* of the safetensors files */
    uint64_t resumed_bytes;         /* input that an earlier run had done */
    double snr_db;                  /* over all quantized tensors; NaN if nothing was measured */
    bool snr_is_sampled;            /* from evenly spaced rows, unless the context verifies everything */
    double seconds;                 /* of the whole job */
    const char *notes;              /* on loading the output, each a line with its newline; often empty */
    uint64_t total_bytes;           /* of all its files */
    const char *size;               /* that its formats were chosen for; else NULL */
    double expected_damage;         /* of that choice, by the calibration's sensitivities; else NaN */
} clq_checkpoint_summary;

/* What became of one tensor. Later versions add fields at the end. */
typedef struct clq_checkpoint_tensor {
    const char *name; /* as in the file: see clq_make_printable() */
    uint32_t rank;
    const uint64_t *shape;
    const clq_quantize_options *format; /* with its defaults resolved; NULL unless it was quantized */
    clq_activations activations;
    const char *reason; /* why it was not quantized; else NULL */
    uint64_t input_bytes;
    uint64_t output_bytes;
    double snr_db;           /* NaN if it was not measured */
    const char *stored_name; /* in a GGUF output, the tensor that holds it; else NULL */
    const char *stored_type; /* that tensor's type */
} clq_checkpoint_tensor;

typedef struct clq_checkpoint_report clq_checkpoint_report;

/* Writes a compressed-tensors checkpoint or a GGUF file. `report` may be NULL, and is set to NULL on failure. */
CLQ_API clq_status clq_quantize_checkpoint(clq_context *context, const char *model, const char *output,
                                           const clq_checkpoint_options *options, clq_checkpoint_report **report,
                                           clq_error *error);

/* Writes a checkpoint of plain floats from a quantized one. `options` and `report` may be NULL. */
CLQ_API clq_status clq_dequantize_checkpoint(clq_context *context, const char *model, const char *output,
                                             const clq_dequantize_checkpoint_options *options,
                                             clq_checkpoint_report **report, clq_error *error);

/* These are valid as long as the report, and NULL past the end. Tensors come worst first, then the unmeasured ones by
 * shard and name. In a team, only rank 0 has every measurement. */
CLQ_API const clq_checkpoint_summary *clq_checkpoint_report_summary(const clq_checkpoint_report *report, size_t output);
CLQ_API const clq_checkpoint_tensor *clq_checkpoint_report_tensor(const clq_checkpoint_report *report, size_t output,
                                                                  size_t index);
CLQ_API void clq_checkpoint_report_destroy(clq_checkpoint_report *report);

/* Gives `report`, which may point to NULL, the outputs of `other` after its own. It takes over `other`. */
CLQ_API void clq_checkpoint_report_append(clq_checkpoint_report **report, clq_checkpoint_report *other);

/* The names of the schemes that a checkpoint can have; NULL past the last. */
CLQ_API const char *clq_checkpoint_scheme_at(size_t index);

/* The same for the mixes, which are the schemes of a GGUF output. */
CLQ_API const char *clq_gguf_mix_at(size_t index);

#endif
