/* A Hugging Face model in safetensors files, plain or already quantized, as a source. */
#ifndef CLQI_COMPRESSED_TENSORS_SOURCE_H
#define CLQI_COMPRESSED_TENSORS_SOURCE_H

#include "model/source.h"

/* `path` is a folder, a safetensors file or a name in the hub cache. A quantized model that there is no decoder for is
 * CLQ_UNSUPPORTED. Call clqi_source_close() even if this fails. */
clq_status clqi_checkpoint_source_open(const char *path, clqi_source **source, clq_error *error);

/* As a config names f32, f16 or bf16. */
const char *clqi_torch_dtype_name(clq_dtype dtype);

#endif
