/* A plan says what one output makes of each tensor. host/plan makes plans; the runner and the sinks follow them. */
#ifndef CLQI_MODEL_PLAN_H
#define CLQI_MODEL_PLAN_H

#include "clquant/checkpoint.h"
#include "model/model.h"

/* A scheme with its options resolved. */
typedef struct clqi_format {
    clq_quantize_options options;
    const clq_scheme_info *scheme;
    clq_activations activations; /* never the default */
    bool has_free_group_size;    /* planning halves it until the tensors fit */
    bool has_bf16_global_scale;  /* the loader keeps no more of it */
    bool is_unpacked;            /* its codes are bytes, although the scheme's are usually packed into words */
    size_t tensor_count;
} clqi_format;

static inline bool clqi_format_has_global_scale(const clqi_format *format)
{
    return format->scheme && format->scheme->scale_format == CLQ_SCALE_E4M3;
}

typedef struct clqi_choice {
    const clqi_format *format; /* one of the plan's; NULL if the tensor is kept */
    const char *why_kept;
    clqi_stored_dtype dtype;  /* if it is kept */
    bool is_included;         /* the caller asked for it, whatever its role */
    bool is_fixed;            /* the caller named its format, so a size budget leaves it */
    bool has_input_outliers;  /* one scale for all of its input would serve integers badly */
    float input_amax;         /* for a static input scale; negative until it is known */
    bool has_cache_scale;     /* its outputs are the keys or values of an FP8 cache */
    float cache_amax;         /* of those; negative until it is known */
    const float *importances; /* one for each column, or NULL */
} clqi_choice;

typedef struct clqi_plan {
    const clqi_model *model;
    const char *name;  /* the scheme that the caller asked for; NULL when dequantizing */
    const char *label; /* tells it from the job's other outputs; NULL if there are none */
    clqi_format *formats;
    size_t format_count;
    size_t main_format;
    clqi_choice *choices; /* one for each of the model's tensors */
    const char *table;    /* the path of the calibration table that gave input_amax, or NULL */
    bool follows_recipe;  /* so the options do not tell which tensor has which format */
} clqi_plan;

/* Starts a plan with zeroed formats that keeps every tensor as it is. Call clqi_plan_free() even if this fails. */
clq_status clqi_plan_start(clqi_plan *plan, const clqi_model *model, size_t format_count, clq_error *error);
void clqi_plan_free(clqi_plan *plan);

/* How many of its formats a tensor has. */
size_t clqi_plan_used_formats(const clqi_plan *plan);

/* The usual reason why a format does not fit a tensor. */
#define CLQI_NOT_DIVISIBLE "the scheme's blocks do not divide it"

#endif
