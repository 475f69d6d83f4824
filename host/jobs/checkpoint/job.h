/* Converting a model into one or more output folders. Everything is planned from the headers first, so that every
 * refusal that can come early does and every output offset is known; then tiles can be written in any order. */
#ifndef CLQI_JOBS_CHECKPOINT_JOB_H
#define CLQI_JOBS_CHECKPOINT_JOB_H

#include "base/notify.h"
#include "io/safetensors.h"
#include "jobs/checkpoint/model.h"
#include "jobs/checkpoint/recipe.h"
#include "jobs/error_stats.h"

enum {
    CLQI_MAX_PRODUCTS = CLQI_CHECKPOINT_SCHEMES
};

#define CLQI_NO_TENSOR SIZE_MAX
#define CLQI_REASON_IGNORED "ignored on request"

/* What holds for a tensor in every output. */
typedef struct clqi_layer {
    const char *reason;    /* why it is left alone; NULL for a candidate */
    bool is_linear;        /* a loader may take it for a linear layer, so the config must say if it is left alone */
    size_t tower_length;   /* how much of its name is a part of the model that is left alone whole; or 0 */
    size_t experts_length; /* for experts kept as one tensor, the length of their module's name; or 0 */
    size_t override;       /* its place among the layer schemes, or SIZE_MAX */
    size_t family;         /* the first of the tensors that must be treated alike */
    size_t first_fused;    /* the first of those that share its global scales */
    size_t next_fused;
    float largest_activation; /* negative if the table lacks it */
    uint64_t done;            /* units of clqi_work that are written */
} clqi_layer;

/* What one output makes of one tensor. */
typedef struct clqi_target {
    const clqi_recipe *recipe; /* NULL unless it is quantized */
    const char *reason;
    size_t shard;
    uint32_t parts[CLQI_PART_COUNT]; /* 1 + their indices in the shard's table; 0 for none */
    /* For an expert's matrix that goes, transposed, into one tensor of all experts. */
    uint64_t offset;
    uint64_t column_stride;
    clqi_error_stats error;
} clqi_target;

typedef struct clqi_product_shard {
    char *name; /* within the output */
    clqi_tensor_table table;
    clqi_safetensors_plan plan;
} clqi_product_shard;

/* One output folder. */
typedef struct clqi_product {
    const char *subfolder; /* NULL for the only one */
    size_t scheme;
    clqi_recipe recipes[CLQI_CHECKPOINT_SCHEMES];
    clqi_target *targets;       /* one for each of the model's tensors */
    clqi_product_shard *shards; /* one for each of the model's shards */
    json_t *metadata;           /* what each shard's gains */
    json_t *config;             /* NULL if it gets none */
} clqi_product;

typedef struct clqi_job {
    clq_context *context;
    clqi_notifier notifier; /* in a team, only rank 0 warns */
    clq_checkpoint_options options;
    bool dequantizes;
    clq_dtype float_dtype; /* of every float tensor, when dequantizing to one */
    const char *path;      /* of the output */
    double start_time;
    clqi_model model;
    clqi_layer *layers; /* one for each of the model's tensors */
    clqi_product products[CLQI_MAX_PRODUCTS];
    size_t product_count;
    clqi_side_files side_files;
    clqi_output output;
    uint64_t identity; /* a hash of everything that decides the bytes */
    uint64_t resumed_bytes;
    bool has_progress; /* the journal holds something worth keeping */
} clqi_job;

/* job.c. Opening needs the context, the options, the path and the product count; close it whatever comes. */
clq_status clqi_job_open(clqi_job *job, const char *model, clq_error *error);
void clqi_job_close(clqi_job *job);

/* Takes a planned job, or the failure of its planning, to its end. */
clq_status clqi_job_run(clqi_job *job, clq_status planned, clq_checkpoint_report **report, clq_error *error);

/* Whether what was done before this failure is still good. */
bool clqi_job_can_resume(clq_status status);

/* pipeline.c: does the tiles of this process. */
clq_status clqi_job_stream(clqi_job *job, clq_error *error);

/* layers.c: fills job->layers from the names, the table of knowledge and the caller's patterns. */
clq_status clqi_job_classify(clqi_job *job, clq_error *error);

/* activation_table.c: fills their largest activations. */
clq_status clqi_job_read_activations(clqi_job *job, clq_error *error);

/* A static input scale, which fused layers share; 0 if the recipe has none. */
float clqi_job_input_scale(const clqi_job *job, const clqi_recipe *recipe, size_t tensor);

/* selection.c: gives each of the product's targets a recipe or a reason. */
clq_status clqi_product_select(const clqi_job *job, clqi_product *product, clq_error *error);

/* The scheme in "PATTERN=SCHEME". */
clq_status clqi_layer_scheme_parse(const char *text, size_t *pattern_length, size_t *scheme, clq_error *error);

/* config.c: the model's config without its old quantization, and then with the product's. */
clq_status clqi_product_plain_config(const clqi_job *job, clqi_product *product, clq_error *error);
clq_status clqi_product_quantized_config(const clqi_job *job, clqi_product *product, clq_error *error);

/* layout.c: gives every target that has no place yet its parts, and every shard its header. */
clq_status clqi_product_lay_out(const clqi_job *job, clqi_product *product, clq_error *error);

/* The dtype of a tensor that is not quantized in the output. */
clqi_stored_dtype clqi_job_plain_dtype(const clqi_job *job, size_t tensor);

/* NULL if it has no such part. */
const clqi_stored_tensor *clqi_target_part(const clqi_product *product, size_t tensor, clqi_part part);
uint64_t clqi_target_bytes(const clqi_job *job, const clqi_product *product, size_t tensor);

/* Writes the headers, the index, the side files and last the config: nothing loads before it is complete. */
clq_status clqi_product_finish(const clqi_job *job, const clqi_product *product, clq_error *error);

/* report.c: the report takes the model's table. */
clq_status clqi_job_report(clqi_job *job, clq_checkpoint_report **report, clq_error *error);
void clqi_report_set_seconds(clq_checkpoint_report *report, double seconds);

#endif
