#include "io/json.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "io/file.h"
#include "io/limits.h"
#include "io/writer.h"

/* One pass over the text before Jansson's. It checks the limits, and wraps each literal in a string that starts with
 * a zero character, which no string of the text itself may hold. */
typedef struct scanner {
    const char *text;
    size_t bytes;
    size_t at;
    bool finds_literals;
    clqi_writer rewritten; /* empty while there has been no literal */
    size_t copied;
    size_t longest_token;
} scanner;

static clq_status skip_string(scanner *scan, clq_error *error)
{
    static const char zero[] = "\\u0000";
    for (scan->at++; scan->at < scan->bytes && scan->text[scan->at] != '"'; scan->at++) {
        if (scan->text[scan->at] != '\\')
            continue;
        if (scan->bytes - scan->at >= strlen(zero) && memcmp(scan->text + scan->at, zero, strlen(zero)) == 0)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "a JSON string holds a zero character");
        scan->at++;
    }
    scan->at++;
    return CLQ_OK;
}

static bool is_word_character(char c)
{
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '+' || c == '-' ||
           c == '.';
}

static bool is_literal(const char *word, size_t length)
{
    static const char *const named[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < sizeof named / sizeof *named; i++)
        if (length == strlen(named[i]) && memcmp(word, named[i], length) == 0)
            return true;
    const bool may_overflow = length > 18 || memchr(word, 'e', length) || memchr(word, 'E', length);
    if (!may_overflow || word[0] > '9')
        return false;
    json_error_t problem;
    json_t *number = json_loadb(word, length, JSON_DECODE_ANY, &problem);
    json_decref(number);
    return !number && json_error_code(&problem) == json_error_numeric_overflow && (size_t)problem.position == length;
}

static void skip_word(scanner *scan)
{
    const size_t start = scan->at;
    while (scan->at < scan->bytes && is_word_character(scan->text[scan->at]))
        scan->at++;
    if (!scan->finds_literals || !is_literal(scan->text + start, scan->at - start))
        return;
    clqi_write_bytes(&scan->rewritten, scan->text + scan->copied, start - scan->copied);
    clqi_write_text(&scan->rewritten, "\"\\u0000");
    clqi_write_bytes(&scan->rewritten, scan->text + start, scan->at - start);
    clqi_write_text(&scan->rewritten, "\"");
    scan->copied = scan->at;
}

static clq_status scan_text(scanner *scan, clq_error *error)
{
    int depth = 0;
    int containers = 0;
    while (scan->at < scan->bytes) {
        const size_t start = scan->at;
        const char c = scan->text[start];
        if (c == '"') {
            CLQI_TRY(skip_string(scan, error));
        } else if (is_word_character(c)) {
            skip_word(scan);
        } else {
            scan->at++;
            depth += (c == '{' || c == '[') - (c == '}' || c == ']');
            containers += c == '{' || c == '[';
            if (depth > CLQI_MAX_JSON_DEPTH)
                return CLQI_FAIL(error, CLQ_BAD_INPUT, "the JSON is nested past the limit of %d levels",
                                 CLQI_MAX_JSON_DEPTH);
            if (containers > CLQI_MAX_JSON_CONTAINERS)
                return CLQI_FAIL(error, CLQ_BAD_INPUT, "the JSON is past the limit of %d objects and arrays",
                                 CLQI_MAX_JSON_CONTAINERS);
        }
        scan->longest_token = clqi_max(scan->longest_token, scan->at - start);
    }
    if (scan->copied)
        clqi_write_bytes(&scan->rewritten, scan->text + scan->copied, scan->bytes - scan->copied);
    return scan->rewritten.failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

typedef struct segment {
    const char *text; /* NULL for spaces */
    size_t bytes;
} segment;

/* `state` points to the current segment. A segment with no bytes ends the list. */
static size_t feed(void *target, size_t capacity, void *state)
{
    segment *current = *(segment **)state;
    const size_t bytes = clqi_min(current->bytes, capacity);
    if (current->text) {
        memcpy(target, current->text, bytes);
        current->text += bytes;
    } else {
        memset(target, ' ', bytes);
    }
    current->bytes -= bytes;
    *(segment **)state += bytes && !current->bytes;
    return bytes;
}

/* When Jansson's token buffer cannot grow, it drops a character and carries on. So the text is parsed as ["   ", TEXT],
 * with a first string longer than any token: the buffer grows only there, where a loss shows. The length keeps the
 * closing quote clear of the powers of two at which it grows. */
static json_t *decode_after_primer(const char *text, size_t bytes, size_t longest_token, size_t flags)
{
    size_t primer = 32;
    while (primer < longest_token)
        primer *= 2;
    primer += primer / 2;
    segment segments[] = {{"[\"", 2}, {NULL, primer}, {"\",", 2}, {text, bytes}, {"]", 1}, {"", 0}};
    json_t *pair = json_load_callback(feed, &(segment *){segments}, flags, NULL);
    json_t *value = json_array_get(pair, 1);
    const bool is_whole = json_array_size(pair) == 2 && json_string_length(json_array_get(pair, 0)) == primer;
    value = is_whole && (json_is_object(value) || json_is_array(value)) ? json_incref(value) : NULL;
    json_decref(pair);
    return value;
}

static clq_status decode(const char *text, size_t bytes, size_t longest_token, size_t flags, json_t **value,
                         clq_error *error)
{
    *value = decode_after_primer(text, bytes, longest_token, flags);
    if (*value)
        return CLQ_OK;
    /* Parse the text again without the primer, to get Jansson's message. Most failed allocations leave that empty. */
    json_error_t problem;
    json_decref(json_loadb(text, bytes, flags, &problem));
    if (!problem.text[0] || json_error_code(&problem) == json_error_out_of_memory)
        return CLQI_OUT_OF_MEMORY(error);
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "invalid JSON at line %d, column %d: %s", problem.line, problem.column,
                     problem.text);
}

static clq_status parse(const char *text, size_t bytes, bool is_strict, json_t **value, clq_error *error)
{
    *value = NULL;
    if (bytes > CLQI_MAX_JSON_BYTES)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the JSON is past the limit of %d bytes", CLQI_MAX_JSON_BYTES);
    scanner scan = {.text = text, .bytes = bytes, .finds_literals = !is_strict};
    clq_status status = scan_text(&scan, error);
    if (status == CLQ_OK && scan.copied)
        status = decode(scan.rewritten.chars, scan.rewritten.length, scan.longest_token, JSON_ALLOW_NUL, value, error);
    else if (status == CLQ_OK)
        status = decode(text, bytes, scan.longest_token, is_strict ? JSON_REJECT_DUPLICATES : 0, value, error);
    free(scan.rewritten.chars);
    return status;
}

clq_status clqi_json_parse(const char *text, size_t bytes, json_t **value, clq_error *error)
{
    *value = NULL;
    if (bytes >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0 || !text[0] || !text[1]))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is UTF-16 or not text; JSON must be saved as UTF-8");
    const size_t mark = bytes >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    return parse(text + mark, bytes - mark, false, value, error);
}

clq_status clqi_json_parse_strict(const char *text, size_t bytes, json_t **value, clq_error *error)
{
    return parse(text, bytes, true, value, error);
}

clq_status clqi_json_load(const char *path, json_t **object, clq_error *error)
{
    *object = NULL;
    char *text = NULL;
    size_t bytes = 0;
    CLQI_TRY(clqi_file_load(path, CLQI_MAX_JSON_BYTES, &text, &bytes, error));
    clq_status status = clqi_json_parse(text, bytes, object, error);
    free(text);
    if (status == CLQ_OK && !json_is_object(*object)) {
        json_decref(*object);
        *object = NULL;
        status = CLQI_FAIL(error, CLQ_BAD_INPUT, "the JSON is not an object");
    }
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", path);
    return status;
}

const char *clqi_json_literal(const json_t *value)
{
    return json_string_length(value) > 0 && !*json_string_value(value) ? json_string_value(value) + 1 : NULL;
}

bool clqi_json_get_unsigned(const json_t *value, uint64_t *number)
{
    if (!json_is_integer(value) || json_integer_value(value) < 0)
        return false;
    *number = (uint64_t)json_integer_value(value);
    return true;
}

static void write_line_break(clqi_writer *writer, int indent, int depth)
{
    if (indent)
        clqi_write_format(writer, "\n%*s", indent * depth, "");
}

static void write_scalar(clqi_writer *writer, const json_t *value)
{
    if (clqi_json_literal(value))
        clqi_write_text(writer, clqi_json_literal(value));
    else if (json_is_string(value))
        clqi_write_json_string(writer, json_string_value(value));
    else if (json_is_integer(value))
        clqi_write_format(writer, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        clqi_write_real(writer, json_real_value(value));
    else
        clqi_write_text(writer, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
}

/* Jansson's own writer knows no literals, and turns 1e-05 into 1.0000000000000001e-5. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void write_value(clqi_writer *writer, json_t *value, int indent, int depth)
{
    const bool is_object = json_is_object(value);
    if (!is_object && !json_is_array(value)) {
        write_scalar(writer, value);
        return;
    }
    const size_t count = is_object ? json_object_size(value) : json_array_size(value);
    void *member = json_object_iter(value);
    clqi_write_text(writer, is_object ? "{" : "[");
    for (size_t i = 0; i < count; i++, member = json_object_iter_next(value, member)) {
        clqi_write_text(writer, i ? "," : "");
        write_line_break(writer, indent, depth + 1);
        if (is_object) {
            clqi_write_json_string(writer, json_object_iter_key(member));
            clqi_write_text(writer, indent ? ": " : ":");
        }
        write_value(writer, is_object ? json_object_iter_value(member) : json_array_get(value, i), indent, depth + 1);
    }
    if (count)
        write_line_break(writer, indent, depth);
    clqi_write_text(writer, is_object ? "}" : "]");
}

clq_status clqi_json_format(const json_t *value, int indent, char **text, size_t *bytes, clq_error *error)
{
    clqi_writer writer = {.failed = !value};
    write_value(&writer, (json_t *)value, indent, 0);
    write_line_break(&writer, indent, 0);
    return clqi_writer_finish(&writer, text, bytes, error);
}
