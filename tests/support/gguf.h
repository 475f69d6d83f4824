/* GGUF files built byte by byte, without the library's writer, and a model that can become one. */
#ifndef CLQ_TESTS_GGUF_H
#define CLQ_TESTS_GGUF_H

#include "support/files.h"

/* Starts as {0}. */
typedef struct test_bytes {
    char data[4096];
    size_t length;
} test_bytes;

void put_bytes(test_bytes *file, const void *source, size_t bytes);
void put_number(test_bytes *file, uint64_t value, size_t bytes);
void put_string(test_bytes *file, const char *text);

void put_gguf_start(test_bytes *file, uint64_t tensors, uint64_t keys);

/* The key's name and type; its value comes next. */
void put_gguf_key(test_bytes *file, const char *name, uint32_t type);
void put_gguf_matrix(test_bytes *file, const char *name, uint64_t rows, uint64_t columns, uint32_t type,
                     uint64_t offset);

/* Zeros up to a multiple of 32. */
void put_padding(test_bytes *file);

/* Four keys, and the tensors "a", F32 [2, 3], and "b", Q8_0 [1, 32]. The last ends the file. */
test_bytes small_gguf(void);

/* The entry "w.weight", for two experts of three columns. The first has the means 1, 2 and 3; the second saw nothing.
 */
test_bytes small_imatrix(void);

/* The entry "w.weight", with the means 1, 2 and 3, from the data set "text". */
test_bytes small_legacy_imatrix(void);

/* A BPE model with the pieces "<unk>", "a" (score -1.5) and "<0x0A>", which adds no space and does not normalize. */
test_bytes small_sentencepiece(void);

/* A tied Llama of two layers, with two heads and 8 tokens, whose other matrices are `width` square. `changes` is more
 * members for its config, each after a comma. `extra` is one more tensor, or NULL. */
void write_whole_llama(const char *folder, uint64_t width, const char *changes, const test_tensor *extra);

/* A legacy importance matrix with the same `values` for each of `names`, which ends with NULL. */
void write_imatrix(const char *path, const char *const *names, const float *values, size_t count);

#endif
