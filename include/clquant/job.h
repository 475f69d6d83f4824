/* Quantizing a model a few tensors at a time, for a caller that runs the model in between: calibration.
 *
 * For each stage, the caller sums moments from the activations, runs the stage's tensors with them, and reads the
 * written weights back to compute the next stage's activations. A job that is opened again after a kill has the
 * finished tensors marked as done, and the caller replays them with clq_job_read_written(). */
#ifndef CLQUANT_JOB_H
#define CLQUANT_JOB_H

#include "clquant/checkpoint.h"
#include "clquant/model.h"
#include "clquant/rounding.h"

typedef struct clq_job_options {
    size_t size;
    /* A JSON object that says what the calibration was: the hash of its tokens and every setting. The output records
     * it, and only a job with the same text resumes this one. */
    const char *calibration;
    bool fp8_kv_cache;  /* each attention layer gets k_scale and v_scale */
    const char *recipe; /* the text of one that a clq_budget chose. It overrides the options that choose formats */
} clq_job_options;

#define CLQ_JOB_OPTIONS(...) (&(clq_job_options){.size = sizeof(clq_job_options), __VA_ARGS__})

/* It serves one thread at a time. */
typedef struct clq_job clq_job;

/* What the job makes of one tensor. Later versions add fields at the end. */
typedef struct clq_job_tensor {
    const char *name;                   /* as in clq_job_model() */
    const clq_quantize_options *format; /* NULL if it is kept as it is */
    clq_activations activations;        /* CLQ_ACTIVATIONS_STATIC needs clq_job_set_input_amax() */
    bool needs_cache_amax;              /* it makes keys or values, and needs clq_job_set_cache_amax() */
    bool is_done;
} clq_job_tensor;

/* Plans the output and makes every refusal that can come early. `checkpoint` names one scheme and no team, and may ask
 * for static activations without a table. With its dry_run, the job can only be listed and finished, but an output that
 * exists is still refused. */
CLQ_API clq_status clq_job_open(clq_context *context, const char *model, const char *output,
                                const clq_checkpoint_options *checkpoint, const clq_job_options *options, clq_job **job,
                                clq_error *error);

/* Keeps the work of an unfinished job, so that it can be resumed. NULL is allowed. */
CLQ_API void clq_job_close(clq_job *job);

/* The original weights. The model belongs to the job. */
CLQ_API clq_model *clq_job_model(clq_job *job);

/* In the model's order. These are valid until the job is finished. NULL past the last, or for an unknown name. */
CLQ_API const clq_job_tensor *clq_job_tensor_at(const clq_job *job, size_t index);
CLQ_API const clq_job_tensor *clq_job_find(const clq_job *job, const char *name);

/* Writes the tensors in `names`, which ends with NULL, and returns when they are synced and journalled. Finished work
 * is skipped. They all read the input that `rounding` was made from; with NULL they are rounded to nearest. Once
 * writing has failed, the job can only be closed. */
CLQ_API clq_status clq_job_run(clq_job *job, const char *const *names, const clq_rounding *rounding, clq_error *error);

/* The values that a finished tensor has in the output, or the original values of one that is kept. `values` is as for
 * clq_model_read(). */
CLQ_API clq_status clq_job_read_written(clq_job *job, const char *name, const clq_tensor *values, clq_error *error);

/* The magnitude that a static scale is to cover: of the matrix's input, or of the keys or values that it puts in the
 * cache. These are not journalled, so a resumed job sets them again. */
CLQ_API clq_status clq_job_set_input_amax(clq_job *job, const char *name, float amax, clq_error *error);
CLQ_API clq_status clq_job_set_cache_amax(clq_job *job, const char *name, float amax, clq_error *error);

/* These make the importance matrix that the options' save_imatrix names. `mean_squares` has a value for each of the
 * matrix's columns, from that many tokens. A matrix with no GGUF name is left out. They are not journalled either. */
CLQ_API clq_status clq_job_set_importances(clq_job *job, const char *name, const clq_tensor *mean_squares,
                                           uint64_t tokens, clq_error *error);
CLQ_API clq_status clq_job_save_importances(clq_job *job, clq_error *error);

/* Copies or rounds to nearest whatever is not done, and puts the output in place. `report` may be NULL. The job and its
 * model can then only be closed. */
CLQ_API clq_status clq_job_finish(clq_job *job, clq_checkpoint_report **report, clq_error *error);

#endif
