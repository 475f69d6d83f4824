#include "io/gguf_keys.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "io/limits.h"

/* For a string or an array, the fewest that it can take. */
static const uint8_t value_bytes[] = {
    [CLQI_GGUF_U8] = 1,  [CLQI_GGUF_I8] = 1,  [CLQI_GGUF_U16] = 2,  [CLQI_GGUF_I16] = 2,    [CLQI_GGUF_U32] = 4,
    [CLQI_GGUF_I32] = 4, [CLQI_GGUF_F32] = 4, [CLQI_GGUF_BOOL] = 1, [CLQI_GGUF_STRING] = 8, [CLQI_GGUF_ARRAY] = 12,
    [CLQI_GGUF_U64] = 8, [CLQI_GGUF_I64] = 8, [CLQI_GGUF_F64] = 8,
};

void clqi_gguf_write_number(clqi_writer *writer, uint64_t value, size_t bytes)
{
    clqi_write_bytes(writer, &value, bytes);
}

void clqi_gguf_write_string(clqi_writer *writer, const char *text, uint64_t length)
{
    clqi_gguf_write_number(writer, length, 8);
    clqi_write_bytes(writer, text, length);
}

const char *clqi_gguf_take_string(clqi_cursor *cursor, uint64_t *length)
{
    *length = clqi_cursor_number(cursor, 8);
    return clqi_cursor_take(cursor, *length);
}

static void store(clqi_gguf_keys *keys, const char *name, json_t *encoded)
{
    if (!keys->values)
        keys->values = json_object();
    keys->failed |= json_object_set_new_nocheck(keys->values, name, encoded) != 0;
}

static clq_status skip_value(clqi_cursor *cursor, clq_error *error)
{
    uint64_t type = clqi_cursor_number(cursor, 4), count = 1;
    if (type == CLQI_GGUF_ARRAY) {
        type = clqi_cursor_number(cursor, 4);
        count = clqi_cursor_number(cursor, 8);
    }
    if (type == CLQI_GGUF_ARRAY)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is an array of arrays");
    if (type >= CLQI_COUNT(value_bytes))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its type %" PRIu64 " is unknown", type);
    if (count > 1 && clqi_multiply(count, value_bytes[type]) > cursor->left)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the file is truncated or damaged: it cannot hold %" PRIu64 " elements",
                         count);
    if (type != CLQI_GGUF_STRING)
        clqi_cursor_take(cursor, count * value_bytes[type]);
    for (uint64_t i = 0, length = 0; type == CLQI_GGUF_STRING && i < count && !cursor->ran_out; i++)
        clqi_gguf_take_string(cursor, &length);
    return cursor->ran_out ? CLQI_FAIL(error, CLQ_BAD_INPUT, "the file is truncated within its value") : CLQ_OK;
}

static clq_status parse_key(clqi_cursor *cursor, uint64_t index, clqi_gguf_keys *keys, clq_error *error)
{
    uint64_t length = 0;
    const char *text = clqi_gguf_take_string(cursor, &length);
    if (!text)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated within the name of key %" PRIu64, index);
    if (length == 0 || length > CLQI_MAX_NAME_BYTES || memchr(text, 0, length))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the name of key %" PRIu64 " is empty, too long or not text", index);
    char name[CLQI_MAX_NAME_BYTES + 1];
    memcpy(name, text, length);
    name[length] = '\0';
    if (json_object_get(keys->values, name))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "two keys are named '%s'", name);
    const char *start = cursor->at;
    const clq_status status = skip_value(cursor, error);
    if (status != CLQ_OK) {
        clqi_error_prefix(error, "key '%s'", name);
        return status;
    }
    store(keys, name, json_stringn_nocheck(start, (size_t)(cursor->at - start)));
    return keys->failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

clq_status clqi_gguf_keys_parse(clqi_cursor *cursor, uint64_t count, clqi_gguf_keys *keys, clq_error *error)
{
    if (count > CLQI_MAX_GGUF_KEYS)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it claims %" PRIu64 " keys; the limit is %d", count,
                         CLQI_MAX_GGUF_KEYS);
    for (uint64_t i = 0; i < count; i++)
        CLQI_TRY(parse_key(cursor, i, keys, error));
    return CLQ_OK;
}

void clqi_gguf_keys_write(const clqi_gguf_keys *keys, clqi_writer *writer)
{
    const char *name = NULL;
    json_t *encoded = NULL;
    writer->failed |= keys->failed;
    json_object_foreach(keys->values, name, encoded)
    {
        clqi_gguf_write_string(writer, name, strlen(name));
        clqi_write_bytes(writer, json_string_value(encoded), json_string_length(encoded));
    }
}

void clqi_gguf_keys_merge(clqi_gguf_keys *keys, const clqi_gguf_keys *others)
{
    const char *name = NULL;
    json_t *encoded = NULL;
    keys->failed |= others->failed;
    json_object_foreach(others->values, name, encoded)
    {
        store(keys, name, json_incref(encoded));
    }
}

void clqi_gguf_keys_free(clqi_gguf_keys *keys)
{
    json_decref(keys->values);
    *keys = (clqi_gguf_keys){0};
}

static void store_written(clqi_gguf_keys *keys, const char *name, clqi_writer *encoded)
{
    store(keys, name, encoded->failed ? NULL : json_stringn_nocheck(encoded->chars, encoded->length));
    free(encoded->chars);
}

void clqi_gguf_set_integer(clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type type, uint64_t value)
{
    clqi_writer encoded = {0};
    clqi_gguf_write_number(&encoded, type, 4);
    clqi_gguf_write_number(&encoded, value, value_bytes[type]);
    store_written(keys, name, &encoded);
}

void clqi_gguf_set_real(clqi_gguf_keys *keys, const char *name, float value)
{
    clqi_writer encoded = {0};
    clqi_gguf_write_number(&encoded, CLQI_GGUF_F32, 4);
    clqi_write_bytes(&encoded, &value, sizeof value);
    store_written(keys, name, &encoded);
}

void clqi_gguf_set_string(clqi_gguf_keys *keys, const char *name, const char *value)
{
    clqi_writer encoded = {0};
    clqi_gguf_write_number(&encoded, CLQI_GGUF_STRING, 4);
    clqi_gguf_write_string(&encoded, value, strlen(value));
    store_written(keys, name, &encoded);
}

void clqi_gguf_set_array(clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type element, uint64_t count,
                         clqi_writer *elements)
{
    clqi_writer encoded = {.failed = elements->failed};
    clqi_gguf_write_number(&encoded, CLQI_GGUF_ARRAY, 4);
    clqi_gguf_write_number(&encoded, element, 4);
    clqi_gguf_write_number(&encoded, count, 8);
    if (elements->length)
        clqi_write_bytes(&encoded, elements->chars, elements->length);
    free(elements->chars);
    *elements = (clqi_writer){0};
    store_written(keys, name, &encoded);
}

void clqi_gguf_remove(clqi_gguf_keys *keys, const char *name)
{
    json_object_del(keys->values, name);
}

/* A cursor at the value, which has run out if there is none. */
static clqi_cursor find(const clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type *type)
{
    const json_t *encoded = json_object_get(keys->values, name);
    clqi_cursor cursor = {.at = json_string_value(encoded), .left = json_string_length(encoded)};
    *type = (clqi_gguf_value_type)clqi_cursor_number(&cursor, 4);
    return cursor;
}

bool clqi_gguf_get_type(const clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type *type)
{
    return !find(keys, name, type).ran_out;
}

bool clqi_gguf_get_unsigned(const clqi_gguf_keys *keys, const char *name, uint64_t *value)
{
    clqi_gguf_value_type type;
    clqi_cursor cursor = find(keys, name, &type);
    if (type == CLQI_GGUF_ARRAY) {
        type = (clqi_gguf_value_type)clqi_cursor_number(&cursor, 4);
        clqi_cursor_take(&cursor, 8);
    }
    const uint64_t number = clqi_cursor_number(&cursor, value_bytes[type] > 8 ? 8 : value_bytes[type]);
    const bool is_signed =
        type == CLQI_GGUF_I8 || type == CLQI_GGUF_I16 || type == CLQI_GGUF_I32 || type == CLQI_GGUF_I64;
    if (cursor.ran_out || type == CLQI_GGUF_F32 || type == CLQI_GGUF_F64 || type == CLQI_GGUF_STRING ||
        (is_signed && number >> (8 * value_bytes[type] - 1)))
        return false;
    *value = number;
    return true;
}

bool clqi_gguf_get_real(const clqi_gguf_keys *keys, const char *name, float *value)
{
    clqi_gguf_value_type type;
    const clqi_cursor cursor = find(keys, name, &type);
    if (type == CLQI_GGUF_F32)
        memcpy(value, cursor.at, sizeof *value);
    return type == CLQI_GGUF_F32;
}

/* Jansson ends every string with a zero byte, and the text is the last of the encoding. */
const char *clqi_gguf_get_string(const clqi_gguf_keys *keys, const char *name)
{
    clqi_gguf_value_type type;
    clqi_cursor cursor = find(keys, name, &type);
    uint64_t length = 0;
    return type == CLQI_GGUF_STRING ? clqi_gguf_take_string(&cursor, &length) : NULL;
}

bool clqi_gguf_get_array(const clqi_gguf_keys *keys, const char *name, clqi_gguf_value_type element, uint64_t *count,
                         clqi_cursor *elements)
{
    clqi_gguf_value_type type;
    *elements = find(keys, name, &type);
    if (type != CLQI_GGUF_ARRAY || clqi_cursor_number(elements, 4) != element)
        return false;
    *count = clqi_cursor_number(elements, 8);
    return true;
}
