#include "containers/cast/contents.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "io/json.h"

enum {
    VERSION = 1,
};

static const char *const grouping_names[] = {
    [CLQ_GROUPING_DEFAULT] = "columns",
    [CLQ_GROUPING_TENSOR] = "tensor",
    [CLQ_GROUPING_AXIS] = "axis",
    [CLQ_GROUPING_BLOCK_AXIS] = "block-axis",
};

clqi_part_path clqi_part_path_of(const char *name, clqi_part part)
{
    clqi_part_path path;
    snprintf(path.text, sizeof path.text, "%s.%s", name, clqi_part_name(part));
    return path;
}

static json_t *make_entry(clq_dtype dtype, const clq_quantized *quantized)
{
    const clq_quantize_options *format = &quantized->options;
    json_t *shape = json_array();
    int failed = 0;
    for (uint32_t axis = 0; axis < quantized->rank; axis++)
        failed |= json_array_append_new(shape, json_integer((json_int_t)quantized->shape[axis]));
    json_t *entry = json_object();
    failed |= json_object_set_new(entry, "dtype", json_string(clq_dtype_name(dtype)));
    failed |= json_object_set_new(entry, "shape", shape);
    const char *const names[][2] = {
        {"scheme", format->scheme},
        {"scale_rule", clq_scale_rule_name(format->scale_rule)},
        {"layout", clq_layout_name(format->layout)},
        {"arithmetic", clq_arithmetic_name(format->arithmetic)},
        {"scale_dtype", clq_dtype_name(format->scale_dtype)},
        {"grouping", grouping_names[format->grouping]},
    };
    for (size_t i = 0; i < CLQI_COUNT(names); i++)
        failed |= names[i][1] ? json_object_set_new(entry, names[i][0], json_string(names[i][1])) : 0;
    if (format->group_size)
        failed |=
            json_object_set_new(entry, "group_size", json_integer((json_int_t)clqi_min(format->group_size, INT64_MAX)));
    if (format->grouping == CLQ_GROUPING_AXIS || format->grouping == CLQ_GROUPING_BLOCK_AXIS)
        failed |= json_object_set_new(entry, "axis", json_integer(format->axis));
    failed |= format->asymmetric ? json_object_set_new(entry, "asymmetric", json_true()) : 0;
    failed |= format->biased_codes ? json_object_set_new(entry, "biased_codes", json_true()) : 0;
    if (failed)
        json_decref(entry);
    return failed ? NULL : entry;
}

clq_status clqi_cast_store(clqi_tensor_table *table, json_t *entries, const char *name, clq_dtype dtype,
                           const clq_quantized *quantized, clq_error *error)
{
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        const clq_tensor *tensor = clqi_part_of(quantized, part);
        if (tensor)
            CLQI_TRY(clqi_tensor_table_add(table, clqi_part_path_of(name, part).text,
                                           clqi_stored_dtype_of(tensor->dtype), tensor->rank, tensor->shape, error));
    }
    return json_object_set_new(entries, name, make_entry(dtype, quantized)) == 0 ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

clq_status clqi_cast_set_metadata(clqi_tensor_table *table, json_t *input, json_t *entries, clq_error *error)
{
    for (void *at = json_object_iter(input); at; at = json_object_iter_next(input, at))
        if (strcmp(json_object_iter_key(at), CLQI_CAST_METADATA) != 0)
            CLQI_TRY(clqi_tensor_table_set_metadata(table, json_object_iter_key(at),
                                                    json_string_value(json_object_iter_value(at)), error));
    if (!entries)
        return CLQ_OK;
    json_t *document = json_pack("{si ss sO}", "version", VERSION, "clquant", clq_version(), "tensors", entries);
    char *text = NULL;
    clq_status status = clqi_json_format(document, 0, &text, NULL, error);
    if (status == CLQ_OK)
        status = clqi_tensor_table_set_metadata(table, CLQI_CAST_METADATA, text, error);
    free(text);
    json_decref(document);
    return status;
}

typedef struct entry_names {
    const char *dtype, *rule, *layout, *arithmetic, *scale_dtype, *grouping;
} entry_names;

static clq_status parse_names(const entry_names *names, clq_tensor *original, clq_quantize_options *format,
                              clq_error *error)
{
    size_t grouping = CLQ_GROUPING_DEFAULT;
    CLQI_TRY(clq_dtype_parse(names->dtype, &original->dtype, error));
    if (!clqi_dtype_is_float(original->dtype))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its dtype is not a float");
    CLQI_TRY(names->rule ? clq_scale_rule_parse(names->rule, &format->scale_rule, error) : CLQ_OK);
    CLQI_TRY(names->layout ? clq_layout_parse(names->layout, &format->layout, error) : CLQ_OK);
    CLQI_TRY(names->arithmetic ? clq_arithmetic_parse(names->arithmetic, &format->arithmetic, error) : CLQ_OK);
    CLQI_TRY(names->scale_dtype ? clq_dtype_parse(names->scale_dtype, &format->scale_dtype, error) : CLQ_OK);
    CLQI_TRY(
        clqi_parse_name("grouping", names->grouping, grouping_names, CLQI_COUNT(grouping_names), &grouping, error));
    format->grouping = (clq_grouping)grouping;
    return CLQ_OK;
}

/* An unknown key is refused, since it could change what the codes mean. */
static clq_status parse_entry(json_t *entry, clq_tensor *original, clq_quantized *quantized, clq_error *error)
{
    clq_quantize_options format = {.size = sizeof format};
    entry_names names = {0};
    json_t *shape = NULL;
    json_int_t group_size = 0;
    json_int_t axis = 0;
    int asymmetric = 0;
    int biased_codes = 0;
    json_error_t problem;
    if (json_unpack_ex(entry, &problem, JSON_STRICT, "{ss so ss s?s s?s s?s s?s ss s?I s?I s?b s?b}", "dtype",
                       &names.dtype, "shape", &shape, "scheme", &format.scheme, "scale_rule", &names.rule, "layout",
                       &names.layout, "arithmetic", &names.arithmetic, "scale_dtype", &names.scale_dtype, "grouping",
                       &names.grouping, "group_size", &group_size, "axis", &axis, "asymmetric", &asymmetric,
                       "biased_codes", &biased_codes) != 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s", problem.text);
    *original = (clq_tensor){.rank = (uint32_t)json_array_size(shape)};
    bool is_valid = json_is_array(shape) && original->rank <= CLQ_MAX_RANK && group_size >= 0 &&
                    axis >= -CLQ_MAX_RANK && axis < CLQ_MAX_RANK;
    for (uint32_t i = 0; i < original->rank && is_valid; i++)
        is_valid = clqi_json_get_unsigned(json_array_get(shape, i), &original->shape[i]);
    if (!is_valid)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its shape, axis or group size is out of range");
    format.group_size = (uint64_t)group_size;
    format.axis = (int32_t)axis;
    format.asymmetric = asymmetric;
    format.biased_codes = biased_codes;
    const clq_scheme_info *scheme = NULL;
    CLQI_TRY(clq_scheme_find(format.scheme, &scheme, error));
    CLQI_TRY(parse_names(&names, original, &format, error));
    return clq_quantized_describe(original, &format, quantized, error);
}

clq_status clqi_cast_find_part(const clqi_tensor_table *stored, const char *name, clqi_part part,
                               const clq_tensor *expected, const clqi_stored_tensor **found, clq_error *error)
{
    const clqi_part_path path = clqi_part_path_of(name, part);
    *found = clqi_tensor_table_find(stored, path.text);
    if (!*found)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "there is no tensor '%s'", path.text);
    const clqi_stored_dtype dtype = clqi_stored_dtype_of(expected->dtype);
    if ((*found)->dtype == dtype && (*found)->count == clqi_tensor_count(expected))
        return CLQ_OK;
    clqi_text shapes[2] = {0};
    clqi_text_append_list(&shapes[0], (*found)->shape, (*found)->rank);
    clqi_text_append_list(&shapes[1], expected->shape, expected->rank);
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' is %s %s, and should be %s %s", path.text,
                     clqi_stored_dtype_name((*found)->dtype), shapes[0].chars, clqi_stored_dtype_name(dtype),
                     shapes[1].chars);
}

static clq_status add_quantized(const clqi_tensor_table *stored, const char *name, json_t *description, bool *is_part,
                                clqi_cast_contents *contents, clq_error *error)
{
    clq_tensor original;
    clq_quantized quantized;
    if (parse_entry(description, &original, &quantized, error) != CLQ_OK) {
        clqi_error_prefix(error, "the metadata of tensor '%s' is invalid", name);
        if (error)
            error->status = CLQ_BAD_INPUT;
        return CLQ_BAD_INPUT;
    }
    struct clqi_cast_entry *entry = &contents->entries[contents->table.count];
    CLQI_TRY(clqi_tensor_table_add(&contents->table, name, clqi_stored_dtype_of(original.dtype), original.rank,
                                   original.shape, error));
    entry->format = quantized.options;
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        if (!clqi_part_of(&quantized, part))
            continue;
        CLQI_TRY(clqi_cast_find_part(stored, name, part, clqi_part_of(&quantized, part), &entry->parts[part], error));
        is_part[entry->parts[part] - stored->tensors] = true;
    }
    return CLQ_OK;
}

static clq_status list_tensors(const clqi_tensor_table *stored, json_t *entries, bool *is_part,
                               clqi_cast_contents *contents, clq_error *error)
{
    for (void *at = json_object_iter(entries); at; at = json_object_iter_next(entries, at))
        CLQI_TRY(add_quantized(stored, json_object_iter_key(at), json_object_iter_value(at), is_part, contents, error));
    for (size_t i = 0; i < stored->count; i++) {
        /* A generated input is stored under its own name, beside its parts. */
        const clqi_stored_tensor *tensor = &stored->tensors[i];
        if (is_part[i] || json_object_get(entries, tensor->name))
            continue;
        contents->entries[contents->table.count].parts[0] = tensor;
        CLQI_TRY(
            clqi_tensor_table_add(&contents->table, tensor->name, tensor->dtype, tensor->rank, tensor->shape, error));
    }
    return CLQ_OK;
}

static clq_status parse_document(const char *text, json_t **document, clq_error *error)
{
    const clq_status status = clqi_json_parse_strict(text, strlen(text), document, error);
    if (status != CLQ_OK) {
        clqi_error_prefix(error, "its metadata '%s'", CLQI_CAST_METADATA);
        return status;
    }
    const json_int_t version = json_integer_value(json_object_get(*document, "version"));
    if (version > VERSION)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it is a cast file of version %lld, which needs a newer clquant",
                         (long long)version);
    if (version < 1 || !json_is_object(json_object_get(*document, "tensors")))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its metadata '%s' lacks a version or tensors", CLQI_CAST_METADATA);
    return CLQ_OK;
}

clq_status clqi_cast_contents_read(const clqi_tensor_table *stored, bool decodes, clqi_cast_contents *contents,
                                   clq_error *error)
{
    /* Each entry takes at least one stored tensor, except for one that fails to find it. */
    *contents = (clqi_cast_contents){.entries = calloc(stored->count + 1, sizeof *contents->entries)};
    bool *is_part = calloc(stored->count + 1, sizeof *is_part);
    const char *text = decodes ? clqi_tensor_table_metadata(stored, CLQI_CAST_METADATA) : NULL;
    json_t *document = NULL;
    clq_status status = contents->entries && is_part ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK && text)
        status = parse_document(text, &document, error);
    if (status == CLQ_OK)
        status = list_tensors(stored, json_object_get(document, "tensors"), is_part, contents, error);
    json_decref(document);
    free(is_part);
    return status;
}

void clqi_cast_contents_free(clqi_cast_contents *contents)
{
    clqi_tensor_table_free(&contents->table);
    free(contents->entries);
    contents->entries = NULL;
}
