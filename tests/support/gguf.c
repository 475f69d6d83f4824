#include "support/gguf.h"

#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "io/path.h"
#include "support/models.h"

void put_bytes(test_bytes *file, const void *source, size_t bytes)
{
    assert_true(bytes <= sizeof file->data - file->length);
    memcpy(file->data + file->length, source, bytes);
    file->length += bytes;
}

void put_number(test_bytes *file, uint64_t value, size_t bytes)
{
    put_bytes(file, &value, bytes);
}

void put_string(test_bytes *file, const char *text)
{
    put_number(file, strlen(text), 8);
    put_bytes(file, text, strlen(text));
}

void put_gguf_start(test_bytes *file, uint64_t tensors, uint64_t keys)
{
    put_bytes(file, "GGUF", 4);
    put_number(file, 3, 4);
    put_number(file, tensors, 8);
    put_number(file, keys, 8);
}

void put_gguf_key(test_bytes *file, const char *name, uint32_t type)
{
    put_string(file, name);
    put_number(file, type, 4);
}

void put_gguf_matrix(test_bytes *file, const char *name, uint64_t rows, uint64_t columns, uint32_t type,
                     uint64_t offset)
{
    put_string(file, name);
    put_number(file, 2, 4);
    put_number(file, columns, 8);
    put_number(file, rows, 8);
    put_number(file, type, 4);
    put_number(file, offset, 8);
}

void put_padding(test_bytes *file)
{
    while (file->length % 32)
        put_number(file, 0, 1);
}

test_bytes small_gguf(void)
{
    test_bytes file = {0};
    put_gguf_start(&file, 2, 4);
    put_gguf_key(&file, "general.architecture", 8);
    put_string(&file, "llama");
    put_gguf_key(&file, "llama.block_count", 4);
    put_number(&file, 7, 4);
    put_gguf_key(&file, "words", 9);
    put_number(&file, 8, 4);
    put_number(&file, 2, 8);
    put_string(&file, "one");
    put_string(&file, "");
    put_gguf_key(&file, "below", 3);
    put_number(&file, 0xFFFE, 2);
    put_gguf_matrix(&file, "a", 2, 3, 0, 0);
    put_gguf_matrix(&file, "b", 1, 32, 8, 32);
    put_padding(&file);
    put_bytes(&file, (const float[]){1, 2, 3, 4, 5, 6}, 6 * sizeof(float));
    put_padding(&file);
    put_number(&file, 0x3800, 2);
    for (uint64_t code = 0; code < 32; code++)
        put_number(&file, code, 1);
    return file;
}

test_bytes small_imatrix(void)
{
    test_bytes file = {0};
    put_gguf_start(&file, 2, 1);
    put_gguf_key(&file, "general.type", 8);
    put_string(&file, "imatrix");
    put_gguf_matrix(&file, "w.weight.in_sum2", 2, 3, 0, 0);
    put_gguf_matrix(&file, "w.weight.counts", 2, 1, 0, 32);
    put_padding(&file);
    put_bytes(&file, (const float[]){4, 8, 12, 0, 0, 0}, 6 * sizeof(float));
    put_padding(&file);
    put_bytes(&file, (const float[]){4, 0}, 2 * sizeof(float));
    return file;
}

test_bytes small_legacy_imatrix(void)
{
    test_bytes file = {0};
    put_number(&file, 1, 4);
    put_number(&file, 8, 4);
    put_bytes(&file, "w.weight", 8);
    put_number(&file, 2, 4);
    put_number(&file, 3, 4);
    put_bytes(&file, (const float[]){2, 4, 6}, 3 * sizeof(float));
    put_number(&file, 2, 4);
    put_number(&file, 4, 4);
    put_bytes(&file, "text", 4);
    return file;
}

test_bytes small_sentencepiece(void)
{
    static const char model[] = "\x0A\x09\x0A\x05<unk>\x18\x02"
                                "\x0A\x08\x0A\x01\x61\x15\x00\x00\xC0\xBF"
                                "\x0A\x0A\x0A\x06<0x0A>\x18\x06"
                                "\x12\x05\x18\x02\x98\x02\x01"
                                "\x1A\x04\x18\x00\x20\x00";
    test_bytes file = {0};
    put_bytes(&file, model, sizeof model - 1);
    return file;
}

void write_whole_llama(const char *folder, uint64_t width, const char *changes, const test_tensor *extra)
{
    static const char *const modules[] = {
        "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj",         "mlp.gate_proj",
        "mlp.up_proj",      "mlp.down_proj",    "input_layernorm",  "post_attention_layernorm",
    };
    test_tensor tensors[3 + 2 * CLQI_COUNT(modules)] = {
        MATRIX("model.embed_tokens", 8, width),
        {"model.norm.weight", "BF16", 1, .shape = {width}},
    };
    size_t count = 2;
    for (size_t i = 0; i < 2 * CLQI_COUNT(modules); i++) {
        const char *module = modules[i % CLQI_COUNT(modules)];
        clqi_text name = {0};
        clqi_text_append(&name, "model.layers.%zu.%s.weight", i / CLQI_COUNT(modules), module);
        tensors[count++] = (test_tensor){free_after_test(strdup(name.chars)), "BF16", strstr(module, "norm") ? 1 : 2,
                                         .shape = {width, width}};
    }
    if (extra)
        tensors[count++] = *extra;
    clqi_text config = {0};
    clqi_text_append(
        &config,
        "{\"model_type\": \"llama\", \"hidden_size\": %d, \"intermediate_size\": %d, \"num_hidden_layers\": "
        "2, \"num_attention_heads\": 2, \"tie_word_embeddings\": true, \"eos_token_id\": [4, 1]%s}",
        (int)width, (int)width, changes);
    write_model(folder, config.chars, tensors, count);
    write_text(free_after_test(clqi_path_join(folder, "tokenizer.json")),
               "{\"added_tokens\": [{\"id\": 4, \"content\": \"<end>\", \"special\": true}], \"pre_tokenizer\": "
               "{\"type\": \"ByteLevel\"}, \"model\": {\"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 2, \"merges\": 3}, "
               "\"merges\": [[\"a\", \"b\"]]}}");
}

void write_imatrix(const char *path, const char *const *names, const float *values, size_t count)
{
    test_bytes file = {.length = 4};
    for (; *names; names++) {
        file.data[0]++;
        put_number(&file, strlen(*names), 4);
        put_bytes(&file, *names, strlen(*names));
        put_number(&file, 1, 4);
        put_number(&file, count, 4);
        put_bytes(&file, values, count * sizeof *values);
    }
    write_file(path, file.data, file.length);
}
