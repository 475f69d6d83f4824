/* A config.json as GGUF's keys, and back. */
#ifndef CLQI_CONTAINERS_GGUF_HYPERPARAMETERS_H
#define CLQI_CONTAINERS_GGUF_HYPERPARAMETERS_H

#include "base/notify.h"
#include "containers/gguf/families.h"
#include "io/gguf.h"

enum {
    CLQI_GGUF_MAX_HEAD = 1024,
    CLQI_GEMMA_PERIOD = 6,      /* llama.cpp lets every sixth layer attend to the whole context */
    CLQI_GEMMA_27B_LAYERS = 62, /* by which it knows the one model that scales its queries by the width */
};

/* Llama 3's rope scaling, which GGUF holds as a divisor for each frequency. */
typedef struct clqi_llama3_rope {
    double theta;
    double factor; /* 0 if the model has no such scaling */
    double low_frequency_factor;
    double high_frequency_factor;
    double original_context;
} clqi_llama3_rope;

/* Gives head / 2 values. */
void clqi_llama3_rope_divisors(const clqi_llama3_rope *rope, uint64_t head, float *divisors);

typedef struct clqi_gguf_shape {
    uint64_t layers;
    uint64_t axes[CLQI_AXIS_COUNT]; /* all but the tokens, which only the embedding tells */
    clqi_llama3_rope llama3;
    bool is_tied;
} clqi_gguf_shape;

/* Sets the architecture's keys. A config that llama.cpp would compute otherwise than transformers is refused. */
clq_status clqi_gguf_read_config(const clqi_gguf_family *family, const json_t *config, const clqi_notifier *notifier,
                                 clqi_gguf_keys *keys, clqi_gguf_shape *shape, clq_error *error);

/* The config of a GGUF model, for json_decref(). It is NULL if the file does not tell enough. */
clq_status clqi_gguf_make_config(const clqi_gguf_family *family, const clqi_gguf *gguf, json_t **config,
                                 clq_error *error);

/* "ARCHITECTURE.NAME" */
clqi_text clqi_gguf_key(const clqi_gguf_keys *keys, const char *name);

/* The value of that key; 0 if there is none. */
uint64_t clqi_gguf_count(const clqi_gguf_keys *keys, const char *name);

/* The rows of one attention head; 0 if the keys do not say. */
uint64_t clqi_gguf_head_rows(const clqi_gguf_keys *keys);

#endif
