/* A model as a list of logical tensors, however they are stored. A quantized layer is one float tensor NAME.weight, and
 * experts stored as one 3-D tensor are a matrix each where their axis order is known. */
#ifndef CLQI_JOBS_CHECKPOINT_MODEL_H
#define CLQI_JOBS_CHECKPOINT_MODEL_H

#include "clquant/quantize.h"
#include "io/model_folder.h"

/* A stored tensor. Both are NULL where there is none. */
typedef struct clqi_model_part {
    const clqi_shard *shard;
    const clqi_stored_tensor *stored;
} clqi_model_part;

/* Where a logical tensor comes from. */
typedef struct clqi_model_source {
    clqi_model_part values; /* or the codes */
    clqi_model_part scales;
    clqi_model_part zero_points;
    clqi_model_part global_scale;
    clq_quantize_options format; /* the scheme is NULL unless it is quantized */
    uint64_t offset;             /* of its first value in the file */
    uint64_t column_stride;      /* if it is stored transposed, the bytes from one column to the next; else 0 */
    uint64_t stored_bytes;
} clqi_model_source;

typedef struct clqi_model {
    clqi_model_folder folder;
    clqi_tensor_table table;    /* names and shapes, by shard and name. A quantized tensor has the model's dtype */
    clqi_model_source *sources; /* one for each of those */
    size_t source_capacity;
    clq_dtype dtype;                    /* the config's float type, or else the commonest */
    const char *type;                   /* the config's model_type, or "" */
    clqi_model_part *activation_scales; /* of a quantized model's inputs and caches; not in the table */
    size_t activation_scale_count;
} clqi_model;

/* `path` is a folder, a safetensors file or a name in the hub cache. A quantized model that there is no decoder for is
 * CLQ_UNSUPPORTED. Close it whatever comes. */
clq_status clqi_model_open(const char *path, clqi_model *model, clq_error *error);
void clqi_model_close(clqi_model *model);

bool clqi_model_is_quantized(const clqi_model *model);

/* Appends the activation scales to the table, as they are stored. */
clq_status clqi_model_list_activation_scales(clqi_model *model, clq_error *error);

/* As a config names f32, f16 or bf16. */
const char *clqi_torch_dtype_name(clq_dtype dtype);

/* The columns are the last axis. */
uint64_t clqi_model_columns(const clqi_model *model, size_t index);
uint64_t clqi_model_rows(const clqi_model *model, size_t index);

/* The dtype that holds the tensor exactly: its own, or f32 if it is quantized. CLQ_DTYPE_DEFAULT for one that is not
 * f32, f16 or bf16: read that with clqi_model_read_bytes(). */
clq_dtype clqi_model_exact_dtype(const clqi_model *model, size_t index);

/* Reads start at a multiple of this many rows: 1, 8 or 128. */
uint64_t clqi_model_row_step(const clqi_model *model, size_t index);

/* How many rows share a scale, or a word of packed zero points. */
uint64_t clqi_format_row_step(const clq_quantize_options *format);

/* Memory that grows to the largest size asked of it. Starts as {0}; free() its data. */
typedef struct clqi_scratch {
    void *data;
    uint64_t capacity;
} clqi_scratch;

/* What it held is lost. */
clq_status clqi_scratch_reserve(clqi_scratch *scratch, uint64_t bytes, clq_error *error);

/* One thread's way into a model. Starts as {.model = model, .context = context}. */
typedef struct clqi_model_reader {
    const clqi_model *model;
    clq_context *context; /* dequantizes */
    const clqi_shard *shard;
    clqi_file file;
    clqi_scratch codes, scales, zero_points, staging;
} clqi_model_reader;

/* `dtype` is the tensor's exact dtype, or for a quantized tensor any float dtype. */
clq_status clqi_model_read_rows(clqi_model_reader *reader, size_t index, uint64_t first_row, uint64_t rows,
                                clq_dtype dtype, void *target, clq_error *error);

/* The bytes of a tensor that is neither quantized nor transposed. */
clq_status clqi_model_read_bytes(clqi_model_reader *reader, size_t index, uint64_t offset, void *target, uint64_t bytes,
                                 clq_error *error);

void clqi_model_reader_close(clqi_model_reader *reader);

#endif
