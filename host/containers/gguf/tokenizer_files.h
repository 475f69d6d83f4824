/* The files in which a model folder describes its tokenizer. */
#ifndef CLQI_CONTAINERS_GGUF_TOKENIZER_FILES_H
#define CLQI_CONTAINERS_GGUF_TOKENIZER_FILES_H

#include "io/gguf_keys.h"

/* What the folder lacks is NULL. */
typedef struct clqi_tokenizer_files {
    const char *folder;
    json_t *tokenizer;  /* tokenizer.json, without its merges */
    clqi_writer merges; /* as GGUF's strings, each two tokens with a space between */
    uint64_t merge_count;
    json_t *settings;       /* tokenizer_config.json */
    json_t *special_tokens; /* special_tokens_map.json */
    json_t *added_tokens;   /* added_tokens.json */
    json_t *chat;           /* chat_template.json */
    char *chat_template;    /* chat_template.jinja */
    char *tool_template;    /* additional_chat_templates/tool_use.jinja */
    char *pieces;           /* tokenizer.model, which need not be a SentencePiece model */
    size_t pieces_bytes;
} clqi_tokenizer_files;

/* Call clqi_tokenizer_files_free() even if this fails. */
clq_status clqi_tokenizer_files_load(const char *folder, clqi_tokenizer_files *files, clq_error *error);
void clqi_tokenizer_files_free(const clqi_tokenizer_files *files);

#endif
