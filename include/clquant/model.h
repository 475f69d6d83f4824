/* Reading a model's weights as the floats that they stand for, however they are stored. */
#ifndef CLQUANT_MODEL_H
#define CLQUANT_MODEL_H

#include "clquant/quantize.h"

/* It serves one thread at a time, and holds only the headers in memory. */
typedef struct clq_model clq_model;

/* Later versions add fields at the end. */
typedef struct clq_model_tensor {
    /* As Hugging Face's files name it. A quantized layer is one tensor NAME.weight, and experts that are stored as one
     * tensor are a matrix each where the family's axis order is known. */
    const char *name;
    uint32_t rank;
    const uint64_t *shape;
    clq_dtype dtype;                    /* that holds it exactly; CLQ_DTYPE_DEFAULT if it is no f32, f16 or bf16 */
    const clq_quantize_options *format; /* NULL unless it is quantized */
    uint64_t stored_bytes;
} clq_model_tensor;

/* `path` is what clq_quantize_checkpoint() takes as a model. `context` decodes, and must outlive the model. */
CLQ_API clq_status clq_model_open(clq_context *context, const char *path, clq_model **model, clq_error *error);
CLQ_API void clq_model_close(clq_model *model);

/* The folder that holds config.json and the tokenizer; NULL for a file that stands alone. */
CLQ_API const char *clq_model_folder(const clq_model *model);

/* These are valid as long as the model. NULL past the last, or for an unknown name. */
CLQ_API const clq_model_tensor *clq_model_tensor_at(const clq_model *model, size_t index);
CLQ_API const clq_model_tensor *clq_model_find(const clq_model *model, const char *name);

/* `values` is dense host memory of the tensor's shape, in f32, f16 or bf16. */
CLQ_API clq_status clq_model_read(clq_model *model, const char *name, const clq_tensor *values, clq_error *error);

#endif
