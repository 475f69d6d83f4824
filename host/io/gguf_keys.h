/* The keys of a GGUF file, in their order. Values stay as the file encodes them, so a copy is exact. */
#ifndef CLQI_IO_GGUF_KEYS_H
#define CLQI_IO_GGUF_KEYS_H

#include <jansson.h>

#include "io/cursor.h"
#include "io/writer.h"

/* The numbers are the file's. */
typedef enum clqi_gguf_value_type {
    CLQI_GGUF_U8,
    CLQI_GGUF_I8,
    CLQI_GGUF_U16,
    CLQI_GGUF_I16,
    CLQI_GGUF_U32,
    CLQI_GGUF_I32,
    CLQI_GGUF_F32,
    CLQI_GGUF_BOOL,
    CLQI_GGUF_STRING,
    CLQI_GGUF_ARRAY,
    CLQI_GGUF_U64,
    CLQI_GGUF_I64,
    CLQI_GGUF_F64,
} clqi_gguf_value_type;

/* Starts as {0}. A setter that runs out of memory sets `failed`, so only the last needs a check. */
typedef struct clqi_gguf_keys {
    json_t *values; /* for each name, a string of the encoded type and value */
    bool failed;
} clqi_gguf_keys;

/* Reads `count` keys. The error names the key. */
clq_status clqi_gguf_keys_parse(clqi_cursor *cursor, uint64_t count, clqi_gguf_keys *keys, clq_error *error);
void clqi_gguf_keys_write(const clqi_gguf_keys *keys, clqi_writer *writer);

/* Sets in `keys` every key of `others`. */
void clqi_gguf_keys_merge(clqi_gguf_keys *keys, const clqi_gguf_keys *others);
void clqi_gguf_keys_free(clqi_gguf_keys *keys);

/* A key that is set again keeps its place. `type` is that of an integer or a bool. */
void clqi_gguf_set_integer(clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type type, uint64_t value);
void clqi_gguf_set_real(clqi_gguf_keys *keys, const char *name, float value);
void clqi_gguf_set_string(clqi_gguf_keys *keys, const char *name, const char *value);
void clqi_gguf_remove(clqi_gguf_keys *keys, const char *name);

/* Takes the encoded elements, and leaves their writer empty. */
void clqi_gguf_set_array(clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type element, uint64_t count,
                         clqi_writer *elements);

/* Each of these gives false or NULL if the key is absent or of another kind. */
bool clqi_gguf_get_type(const clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type *type);
bool clqi_gguf_get_real(const clqi_gguf_keys *keys, const char *name, float *value);
bool clqi_gguf_get_array(const clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type element, uint64_t *count,
                         clqi_cursor *elements);
const char *clqi_gguf_get_string(const clqi_gguf_keys *keys, const char *name);

/* An integer or a bool that is not negative. Of an array, which has a value for each layer, it gives the first. */
bool clqi_gguf_get_unsigned(const clqi_gguf_keys *keys, const char *name, uint64_t *value);

/* A string as the file has it: a length, then the text with no terminator. Taking one gives NULL past the end. */
void clqi_gguf_write_string(clqi_writer *writer, const char *text, uint64_t length);
const char *clqi_gguf_take_string(clqi_cursor *cursor, uint64_t *length);

void clqi_gguf_write_number(clqi_writer *writer, uint64_t value, size_t bytes);

#endif
