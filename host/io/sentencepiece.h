/* A SentencePiece model, tokenizer.model: the fields of its protocol buffer that decide how text is split. */
#ifndef CLQI_IO_SENTENCEPIECE_H
#define CLQI_IO_SENTENCEPIECE_H

#include "base/error.h"

/* SentencePiece and GGUF number these alike. */
typedef enum clqi_token_type {
    CLQI_TOKEN_NORMAL = 1,
    CLQI_TOKEN_UNKNOWN = 2,
    CLQI_TOKEN_CONTROL = 3,
    CLQI_TOKEN_USER_DEFINED = 4,
    CLQI_TOKEN_UNUSED = 5,
    CLQI_TOKEN_BYTE = 6,
} clqi_token_type;

typedef struct clqi_token {
    const char *text; /* it has no terminator */
    size_t length;
    float score;
    clqi_token_type type;
} clqi_token;

typedef struct clqi_sentencepiece {
    clqi_token *pieces; /* by id; their texts point into the file. Release it with free(), even after a failure */
    size_t count;
    bool is_bpe;
    bool adds_space_prefix;
    bool normalizes; /* it maps characters, or removes repeated spaces */
} clqi_sentencepiece;

clq_status clqi_sentencepiece_parse(const char *file, size_t bytes, clqi_sentencepiece *model, clq_error *error);

#endif
