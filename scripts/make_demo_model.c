/* Writes a Llama-shaped model of random bf16 weights into an existing folder, for ./dev demo. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "../host/base/random.h"

#ifndef LAYERS
#define LAYERS 8
#endif

enum {
    HIDDEN = 1024,
    KEYS = 256,
    INNER = 2816,
    VOCABULARY = 4096,
    HEADER_BYTES = 16376,
};

typedef struct tensor {
    const char *module;
    int rows; /* 0 for a vector */
    int columns;
} tensor;

static const tensor outer[] = {
    {"model.embed_tokens", VOCABULARY, HIDDEN}, {"model.norm", 0, HIDDEN}, {"lm_head", VOCABULARY, HIDDEN}};
static const tensor block[] = {
    {"input_layernorm", 0, HIDDEN},     {"self_attn.q_proj", HIDDEN, HIDDEN}, {"self_attn.k_proj", KEYS, HIDDEN},
    {"self_attn.v_proj", KEYS, HIDDEN}, {"self_attn.o_proj", HIDDEN, HIDDEN}, {"post_attention_layernorm", 0, HIDDEN},
    {"mlp.gate_proj", INNER, HIDDEN},   {"mlp.up_proj", INNER, HIDDEN},       {"mlp.down_proj", HIDDEN, INNER},
};

enum {
    OUTER_COUNT = sizeof outer / sizeof *outer,
    BLOCK_COUNT = sizeof block / sizeof *block,
    TENSOR_COUNT = OUTER_COUNT + LAYERS * BLOCK_COUNT,
};

static const tensor *tensor_at(int index)
{
    return index < OUTER_COUNT ? &outer[index] : &block[(index - OUTER_COUNT) % BLOCK_COUNT];
}

static void write_config(FILE *file)
{
    fprintf(file,
            "{\"architectures\": [\"LlamaForCausalLM\"], \"model_type\": \"llama\", \"torch_dtype\": \"bfloat16\",\n"
            " \"num_hidden_layers\": %d, \"hidden_size\": %d, \"intermediate_size\": %d, \"vocab_size\": %d,\n"
            " \"num_attention_heads\": %d, \"num_key_value_heads\": %d}\n",
            LAYERS, HIDDEN, INNER, VOCABULARY, HIDDEN / 64, KEYS / 64);
}

static void write_header(FILE *file)
{
    fwrite(&(uint64_t){HEADER_BYTES}, sizeof(uint64_t), 1, file);
    int length = fprintf(file, "{\"__metadata__\":{\"format\":\"pt\"}");
    long offset = 0;
    for (int i = 0; i < TENSOR_COUNT; i++) {
        const tensor *next = tensor_at(i);
        const long end = offset + 2L * (next->rows ? next->rows : 1) * next->columns;
        length += fprintf(file, ",\"");
        if (i >= OUTER_COUNT)
            length += fprintf(file, "model.layers.%d.", (i - OUTER_COUNT) / BLOCK_COUNT);
        length += fprintf(file, "%s.weight\":{\"dtype\":\"BF16\",\"shape\":[", next->module);
        if (next->rows)
            length += fprintf(file, "%d,", next->rows);
        length += fprintf(file, "%d],\"data_offsets\":[%ld,%ld]}", next->columns, offset, end);
        offset = end;
    }
    fprintf(file, "%-*s", HEADER_BYTES - length, "}");
}

static void write_weights(FILE *file)
{
    write_header(file);
    uint64_t seed = 1;
    for (int i = 0; i < TENSOR_COUNT; i++) {
        const tensor *next = tensor_at(i);
        for (int row = 0; row == 0 || row < next->rows; row++) {
            uint16_t values[INNER];
            for (int column = 0; column < next->columns; column++) {
                const float value = next->rows ? 0.02F * clqi_random_normal(&seed) : 1;
                uint32_t bits = 0;
                memcpy(&bits, &value, sizeof bits);
                values[column] = (uint16_t)(bits >> 16);
            }
            fwrite(values, sizeof *values, (size_t)next->columns, file);
        }
    }
}

static bool save(const char *folder, const char *name, void (*write)(FILE *))
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    if (file)
        write(file);
    const bool is_written = file && !ferror(file);
    if (file && fclose(file) == 0 && is_written)
        return true;
    perror(path);
    return false;
}

/* The config comes last, so a folder that has one is complete. */
int main(int count, char **arguments)
{
    return !(count == 2 && save(arguments[1], "model.safetensors", write_weights) &&
             save(arguments[1], "config.json", write_config));
}
