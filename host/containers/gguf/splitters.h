/* What a tokenizer.json does to text before it merges, in llama.cpp's terms. */
#ifndef CLQI_CONTAINERS_GGUF_SPLITTERS_H
#define CLQI_CONTAINERS_GGUF_SPLITTERS_H

#include <jansson.h>
#include <stdbool.h>

/* Whether the value is this string. */
bool clqi_json_is_text(const json_t *value, const char *text);

/* The step of that type in a normalizer, pre-tokenizer or post-processor, which may be a sequence; or NULL. */
const json_t *clqi_tokenizer_step(const json_t *tokenizer, const char *stage, const char *type);

/* The name of llama.cpp's built-in splitter that does what a byte-level tokenizer does; NULL if none does. */
const char *clqi_splitter_of(const json_t *tokenizer);

#endif
