/* llama.cpp's importance matrices: for each weight, the mean square of the activations that multiply each column. */
#ifndef CLQI_IO_IMATRIX_H
#define CLQI_IO_IMATRIX_H

#include "io/gguf.h"

typedef struct clqi_imatrix_entry {
    const char *name; /* of the GGUF tensor */
    uint64_t experts; /* 1 for a plain matrix, and in the legacy format, which does not tell experts from columns */
    uint64_t columns;
    float *mean_squares; /* [experts, columns]; finite and not negative */
    float *tokens;       /* that each expert saw. One that saw none has zeros */
} clqi_imatrix_entry;

/* Starts as {0}. */
typedef struct clqi_imatrix {
    clqi_imatrix_entry *entries;
    size_t count;
    size_t capacity;
    json_t *indices;   /* by name */
    clqi_text dataset; /* the first, if there are several */
    uint64_t chunk_count;
    uint64_t chunk_size;
} clqi_imatrix;

/* Takes the GGUF format or the legacy one. Call clqi_imatrix_free() even if these fail. */
clq_status clqi_imatrix_load(const char *path, clqi_imatrix *imatrix, clq_error *error);
clq_status clqi_imatrix_parse(const char *file, uint64_t bytes, clqi_imatrix *imatrix, clq_error *error);

/* Appends an entry of zeros. It may move the other entries, but not their values. */
clq_status clqi_imatrix_add(clqi_imatrix *imatrix, const char *name, uint64_t experts, uint64_t columns,
                            clqi_imatrix_entry **entry, clq_error *error);

/* NULL if there is none. */
clqi_imatrix_entry *clqi_imatrix_find(const clqi_imatrix *imatrix, const char *name);

/* A whole file, for free(). */
clq_status clqi_imatrix_format(const clqi_imatrix *imatrix, bool is_legacy, char **file, size_t *bytes,
                               clq_error *error);

void clqi_imatrix_free(clqi_imatrix *imatrix);

#endif
