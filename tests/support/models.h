/* Small model folders, and what to check of a checkpoint. */
#ifndef CLQ_TESTS_MODELS_H
#define CLQ_TESTS_MODELS_H

#include "support/command.h"

#define LLAMA_CONFIG "{\"model_type\": \"llama\", \"torch_dtype\": \"bfloat16\"}"
#define MATRIX(module, rows, columns)                         \
    {                                                         \
        module ".weight", "BF16", 2, {rows, columns}, NULL, 0 \
    }

/* FOLDER/model.safetensors and FOLDER/config.json. */
void write_model(const char *folder, const char *config, const test_tensor *tensors, size_t count);

#define WRITE_MODEL(folder, config, ...)                            \
    write_model(folder, config, (const test_tensor[]){__VA_ARGS__}, \
                sizeof((const test_tensor[]){__VA_ARGS__}) / sizeof(test_tensor))

/* Tensor i goes to shard i % shard_count, of model-00001-of-0000N.safetensors and so on, with an index. */
void write_sharded_model(const char *folder, const char *config, const test_tensor *tensors, size_t count,
                         size_t shard_count);

/* A Llama of two blocks whose matrices are `width` square, in three shards that part its fused layers. */
void write_llama(const char *folder, uint64_t width);

void assert_same_folder(const char *folder, const char *other);

/* Release it with json_decref(). */
json_t *read_json(const char *path);

/* Whether the "ignore" list in FOLDER/config.json matches the module, as loaders match it. */
bool is_ignored(const char *folder, const char *module);

/* Whether any shard of the folder has scales for the module. */
bool is_quantized(const char *folder, const char *module);

#endif
