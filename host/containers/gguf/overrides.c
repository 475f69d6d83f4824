#include "containers/gguf/overrides.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/text.h"
#include "base/utf8.h"

enum kind {
    INTEGER,
    REAL,
    FLAG,
    TEXT,
    OTHER,
};

static const char *const kind_names[] = {"int", "float", "bool", "str"};

static const struct {
    enum kind kind;
    json_int_t least;
    json_int_t greatest;
} value_types[] = {
    [CLQI_GGUF_U8] = {INTEGER, 0, UINT8_MAX},
    [CLQI_GGUF_I8] = {INTEGER, INT8_MIN, INT8_MAX},
    [CLQI_GGUF_U16] = {INTEGER, 0, UINT16_MAX},
    [CLQI_GGUF_I16] = {INTEGER, INT16_MIN, INT16_MAX},
    [CLQI_GGUF_U32] = {INTEGER, 0, UINT32_MAX},
    [CLQI_GGUF_I32] = {INTEGER, INT32_MIN, INT32_MAX},
    [CLQI_GGUF_U64] = {INTEGER, 0, INT64_MAX},
    [CLQI_GGUF_I64] = {INTEGER, INT64_MIN, INT64_MAX},
    [CLQI_GGUF_F32] = {REAL, 0, 0},
    [CLQI_GGUF_BOOL] = {FLAG, 0, 0},
    [CLQI_GGUF_STRING] = {TEXT, 0, 0},
    [CLQI_GGUF_ARRAY] = {OTHER, 0, 0},
    [CLQI_GGUF_F64] = {OTHER, 0, 0},
};

static clq_status set_value(clqi_gguf_keys *keys, const char *name, enum kind kind, const char *text, clq_error *error)
{
    static const clqi_gguf_value_type usual_types[] = {CLQI_GGUF_U32, CLQI_GGUF_F32, CLQI_GGUF_BOOL, CLQI_GGUF_STRING};
    clqi_gguf_value_type type;
    if (!clqi_gguf_get_type(keys, name, &type))
        type = kind == INTEGER && *text == '-' ? CLQI_GGUF_I32 : usual_types[kind];
    if (value_types[type].kind == OTHER)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the model's value of that key is no int, float, bool or str");
    if (value_types[type].kind != kind)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "that key's type is %s", kind_names[value_types[type].kind]);
    /* Jansson reads a number alike in every locale. */
    json_t *value = kind == TEXT ? NULL : json_loads(text, JSON_DECODE_ANY, NULL);
    const json_int_t integer = json_integer_value(value);
    bool is_valid = true;
    if (kind == TEXT && clqi_is_utf8(text))
        clqi_gguf_set_string(keys, name, text);
    else if (kind == FLAG && json_is_boolean(value))
        clqi_gguf_set_integer(keys, name, type, json_is_true(value));
    else if (kind == REAL && json_is_number(value) && fabs(json_number_value(value)) < 3e38)
        clqi_gguf_set_real(keys, name, (float)json_number_value(value));
    else if (kind == INTEGER && json_is_integer(value) && integer >= value_types[type].least &&
             integer <= value_types[type].greatest)
        clqi_gguf_set_integer(keys, name, type, (uint64_t)integer);
    else
        is_valid = false;
    json_decref(value);
    return is_valid ? CLQ_OK
                    : CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' is no %s that it can hold", text, kind_names[kind]);
}

static clq_status override(const char *text, clqi_gguf_keys *keys, clq_error *error)
{
    const char *equals = strchr(text, '='), *colon = equals ? strchr(equals, ':') : NULL;
    clqi_text name = {0}, kind_name = {0};
    if (!colon || equals == text || (size_t)(equals - text) >= sizeof name.chars)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "write it as KEY=TYPE:VALUE, such as general.name=str:Llama");
    clqi_text_append(&name, "%.*s", (int)(equals - text), text);
    clqi_text_append(&kind_name, "%.*s", (int)(colon - equals - 1), equals + 1);
    if (strncmp(name.chars, "split.", strlen("split.")) == 0 || strcmp(name.chars, "general.alignment") == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "that key describes the file's layout, which clquant decides");
    size_t kind = 0;
    CLQI_TRY(clqi_parse_name("type", kind_name.chars, kind_names, CLQI_COUNT(kind_names), &kind, error));
    return set_value(keys, name.chars, (enum kind)kind, colon + 1, error);
}

clq_status clqi_gguf_override_keys(const char *const *texts, clqi_gguf_keys *keys, clq_error *error)
{
    for (; texts && *texts; texts++) {
        const clq_status status = override(*texts, keys, error);
        if (status != CLQ_OK) {
            clqi_error_prefix(error, "--override-kv %s", *texts);
            return status;
        }
    }
    return keys->failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}
