/* A model folder's tokenizer as GGUF's keys. */
#ifndef CLQI_CONTAINERS_GGUF_TOKENIZER_H
#define CLQI_CONTAINERS_GGUF_TOKENIZER_H

#include "base/notify.h"
#include "io/gguf_keys.h"

typedef struct clqi_tokenizer_request {
    const char *folder;
    const json_t *config;
    uint64_t token_count; /* the embedding's rows */
    const char *splitter; /* that the user names for a byte-level tokenizer, or NULL */
    bool is_gemma;
    const clqi_notifier *notifier;
} clqi_tokenizer_request;

clq_status clqi_gguf_convert_tokenizer(const clqi_tokenizer_request *request, clqi_gguf_keys *keys, clq_error *error);

#endif
