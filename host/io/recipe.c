#include "io/recipe.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "base/text.h"
#include "io/file.h"
#include "io/json.h"
#include "io/limits.h"
#include "io/writer.h"

enum {
    VERSION = 1,
};

typedef struct field {
    const char *key;
    bool (*is_valid)(const json_t *value);
    const char *wanted;
} field;

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_count(const json_t *value)
{
    return json_integer_value(value) > 0;
}

static bool is_flag(const json_t *value)
{
    return json_is_boolean(value);
}

static bool is_number(const json_t *value)
{
    return json_is_number(value);
}

static bool is_object(const json_t *value)
{
    return json_is_object(value);
}

static bool is_shape(const json_t *value)
{
    uint64_t extent = 0;
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!clqi_json_get_unsigned(json_array_get(value, i), &extent))
            return false;
    }
    return json_is_array(value);
}

static bool is_text_list(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!is_text(json_array_get(value, i)))
            return false;
    }
    return json_is_array(value);
}

static const field top_fields[] = {
    {"format", is_text, "a text"},
    {"version", is_count, "a whole number"},
    {"container", is_text, "a text"},
    {"scheme", is_text, "a text"},
    {"dtype", is_text, "a text"},
    {"size", is_text, "a text"},
    {"expected_damage", is_number, "a number"},
    {"patterns", is_object, "an object"},
    {"made_with", is_text_list, "a list of texts"},
    {"tensors", is_object, "an object"},
};

static const field entry_fields[] = {
    {"scheme", is_text, "a text"},
    {"group_size", is_count, "a whole number above 0"},
    {"asymmetric", is_flag, "true or false"},
    {"scale_rule", is_text, "a text"},
    {"activations", is_text, "a text"},
    {"shape", is_shape, "a list of whole numbers"},
};

/* The parser keeps no positions, so this looks for the quoted key with its colon. It gives 0 if there is none. */
static size_t line_of(const char *text, const char *key)
{
    const size_t length = strlen(key);
    size_t line = 1;
    for (const char *at = text; *at; line += *at++ == '\n') {
        if (*at == '"' && strncmp(at + 1, key, length) == 0 && at[length + 1] == '"' &&
            at[length + 2 + strspn(at + length + 2, " \t\r\n")] == ':')
            return line;
    }
    return 0;
}

clq_status clqi_recipe_locate(const clqi_recipe *recipe, const char *key, clq_status status, clq_error *error)
{
    if (status == CLQ_OK || status == CLQ_OUT_OF_MEMORY)
        return status;
    const size_t line = key && recipe->text ? line_of(recipe->text, key) : 0;
    if (key)
        clqi_error_prefix(error, "'%s'", key);
    if (line)
        clqi_error_prefix(error, "line %zu", line);
    clqi_error_prefix(error, "%s", recipe->path ? recipe->path : "the recipe");
    if (error)
        error->status = CLQ_BAD_INPUT;
    return CLQ_BAD_INPUT;
}

static clq_status check_field(const char *key, const json_t *value, const field *fields, size_t count, clq_error *error)
{
    clqi_text known = {0};
    for (size_t i = 0; i < count; i++) {
        if (strcmp(key, fields[i].key) == 0)
            return fields[i].is_valid(value) ? CLQ_OK
                                             : CLQI_FAIL(error, CLQ_BAD_INPUT, "%s must be %s", key, fields[i].wanted);
        clqi_text_append(&known, "%s%s", i ? ", " : "", fields[i].key);
    }
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "unknown key '%s'; the keys are %s", key, known.chars);
}

static clq_status check_entry(json_t *entry, clq_error *error)
{
    for (void *at = json_object_iter(entry); at; at = json_object_iter_next(entry, at))
        CLQI_TRY(check_field(json_object_iter_key(at), json_object_iter_value(at), entry_fields,
                             CLQI_COUNT(entry_fields), error));
    return is_text(entry) || json_object_get(entry, "scheme") ? CLQ_OK
                                                              : CLQI_FAIL(error, CLQ_BAD_INPUT, "it names no scheme");
}

static clq_status check_kind(const clqi_recipe *recipe, clq_error *error)
{
    const char *format = clqi_recipe_field(recipe, "format");
    const json_int_t version = json_integer_value(json_object_get(recipe->root, "version"));
    if (!format || strcmp(format, CLQI_RECIPE_FORMAT) != 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is not a recipe of clquant's; --save-recipe writes one");
    if (version > VERSION)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is a recipe of version %lld, and this clquant reads version %d",
                         (long long)version, VERSION);
    for (const char *const *key = (const char *const[]){"version", "container", "scheme", "tensors", NULL}; *key; key++)
        if (!json_object_get(recipe->root, *key))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has no \"%s\"", *key);
    return CLQ_OK;
}

static clq_status parse(const char *text, size_t bytes, clqi_recipe *recipe, clq_error *error)
{
    CLQI_TRY(clqi_recipe_locate(recipe, NULL, clqi_json_parse_strict(text, bytes, &recipe->root, error), error));
    CLQI_TRY(clqi_recipe_locate(recipe, NULL, check_kind(recipe, error), error));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(recipe->root, key, value) CLQI_TRY(
        clqi_recipe_locate(recipe, key, check_field(key, value, top_fields, CLQI_COUNT(top_fields), error), error));
    recipe->tensors = json_object_get(recipe->root, "tensors");
    json_object_foreach(recipe->tensors, key, value)
        CLQI_TRY(clqi_recipe_locate(recipe, key, check_entry(value, error), error));
    return CLQ_OK;
}

clq_status clqi_recipe_parse(const char *text, clqi_recipe *recipe, clq_error *error)
{
    return parse(text, strlen(text), recipe, error);
}

clq_status clqi_recipe_load(const char *path, clqi_recipe *recipe, clq_error *error)
{
    size_t bytes = 0;
    recipe->path = strdup(path);
    if (!recipe->path)
        return CLQI_OUT_OF_MEMORY(error);
    CLQI_TRY(clqi_file_load(path, CLQI_MAX_JSON_BYTES, &recipe->text, &bytes, error));
    return parse(recipe->text, bytes, recipe, error);
}

clq_status clqi_recipe_create(const char *container, clqi_recipe *recipe, clq_error *error)
{
    recipe->root = json_pack("{s:s, s:i, s:s, s:{}}", "format", CLQI_RECIPE_FORMAT, "version", VERSION, "container",
                             container, "tensors");
    recipe->tensors = json_object_get(recipe->root, "tensors");
    return recipe->root ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

void clqi_recipe_free(clqi_recipe *recipe)
{
    json_decref(recipe->root);
    free(recipe->path);
    free(recipe->text);
    *recipe = (clqi_recipe){0};
}

const char *clqi_recipe_field(const clqi_recipe *recipe, const char *key)
{
    return json_string_value(json_object_get(recipe->root, key));
}

clqi_recipe_entry clqi_recipe_find(const clqi_recipe *recipe, const char *name)
{
    const json_t *entry = json_object_get(recipe->tensors, name);
    return (clqi_recipe_entry){
        .scheme = json_string_value(json_is_string(entry) ? entry : json_object_get(entry, "scheme")),
        .scale_rule = json_string_value(json_object_get(entry, "scale_rule")),
        .activations = json_string_value(json_object_get(entry, "activations")),
        .group_size = (uint64_t)json_integer_value(json_object_get(entry, "group_size")),
        .asymmetric = json_is_true(json_object_get(entry, "asymmetric")),
    };
}

bool clqi_recipe_keeps(const clqi_recipe *recipe, const char *name)
{
    const char *scheme = clqi_recipe_find(recipe, name).scheme;
    return scheme && strcasecmp(scheme, CLQI_RECIPE_KEEP) == 0;
}

clq_status clqi_recipe_put(clqi_recipe *recipe, const char *name, uint32_t rank, const uint64_t *shape,
                           const clqi_recipe_entry *entry, clq_error *error)
{
    json_t *made = json_pack("{s:s}", "scheme", entry->scheme), *extents = json_array();
    bool failed = false;
    for (uint32_t i = 0; i < rank; i++)
        failed |= json_array_append_new(extents, json_integer((json_int_t)shape[i])) != 0;
    if (entry->group_size)
        failed |= json_object_set_new(made, "group_size", json_integer((json_int_t)entry->group_size)) != 0;
    if (entry->asymmetric)
        failed |= json_object_set_new(made, "asymmetric", json_true()) != 0;
    if (entry->scale_rule)
        failed |= json_object_set_new(made, "scale_rule", json_string(entry->scale_rule)) != 0;
    if (entry->activations)
        failed |= json_object_set_new(made, "activations", json_string(entry->activations)) != 0;
    failed |= json_object_set_new(made, "shape", extents) != 0;
    failed |= json_object_set_new_nocheck(recipe->tensors, name, made) != 0;
    return failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

clq_status clqi_recipe_check_shape(const clqi_recipe *recipe, const char *name, uint32_t rank, const uint64_t *shape,
                                   clq_error *error)
{
    const json_t *stated = json_object_get(json_object_get(recipe->tensors, name), "shape");
    bool is_same = json_array_size(stated) == rank;
    for (uint32_t i = 0; i < rank; i++)
        is_same &= (uint64_t)json_integer_value(json_array_get(stated, i)) == shape[i];
    if (!stated || is_same)
        return CLQ_OK;
    clqi_text actual = {0};
    clqi_text_append_list(&actual, shape, rank);
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "the model's has the shape %s, so the recipe is for another model",
                     actual.chars);
}

static void write_member(clqi_writer *writer, const char *before, const char *key, const json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(4));
    writer->failed |= !text;
    clqi_write_text(writer, before);
    clqi_write_json_string(writer, key);
    clqi_write_format(writer, ": %s", text ? text : "");
    free(text);
}

clq_status clqi_recipe_format(const clqi_recipe *recipe, char **text, clq_error *error)
{
    clqi_writer writer = {0};
    for (size_t i = 0; i < CLQI_COUNT(top_fields); i++) {
        const json_t *value = json_object_get(recipe->root, top_fields[i].key);
        if (value && value != recipe->tensors)
            write_member(&writer, i ? ",\n  " : "{\n  ", top_fields[i].key, value);
    }
    clqi_write_text(&writer, ",\n  \"tensors\": {");
    const char *separator = "\n    ";
    for (void *at = json_object_iter(recipe->tensors); at; at = json_object_iter_next(recipe->tensors, at)) {
        write_member(&writer, separator, json_object_iter_key(at), json_object_iter_value(at));
        separator = ",\n    ";
    }
    clqi_write_text(&writer, "\n  }\n}\n");
    return clqi_writer_finish(&writer, text, NULL, error);
}
