/* A tokenizer's tokens by id: one for each row of the embedding. */
#ifndef CLQI_CONTAINERS_GGUF_VOCABULARY_H
#define CLQI_CONTAINERS_GGUF_VOCABULARY_H

#include "containers/gguf/tokenizer_files.h"
#include "io/sentencepiece.h"

/* The texts belong to the tokenizer's files. A gap has a NULL text. */
typedef struct clqi_vocabulary {
    clqi_token *tokens;
    uint64_t count;
    uint64_t left_out; /* added tokens that have no row */
} clqi_vocabulary;

/* Each of these two fills in the tokens that merging can give. */
clq_status clqi_vocabulary_take_pieces(clqi_vocabulary *vocabulary, const clqi_sentencepiece *model, clq_error *error);
clq_status clqi_vocabulary_take_json(clqi_vocabulary *vocabulary, const clqi_tokenizer_files *files, clq_error *error);

/* Makes those of tokenizer.json serve as SentencePiece's, whose scores give the order of the merges. */
clq_status clqi_vocabulary_score_by_merges(const clqi_vocabulary *vocabulary, const clqi_tokenizer_files *files,
                                           clq_error *error);

/* Lays the added tokens over them. */
clq_status clqi_vocabulary_take_added(clqi_vocabulary *vocabulary, const clqi_tokenizer_files *files, clq_error *error);

/* `text` may be NULL. */
bool clqi_vocabulary_find(const clqi_vocabulary *vocabulary, const char *text, uint64_t *id);

clq_status clqi_vocabulary_write(const clqi_vocabulary *vocabulary, bool has_scores, clqi_gguf_keys *keys,
                                 clq_error *error);

#endif
