#include "model/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#include "io/writer.h"

struct clqi_pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    bool was_used;
    char text[];
};

/* Writes the set that starts at `glob`, and returns its closing bracket; NULL if it has none. */
static const char *write_glob_set(clqi_writer *writer, const char *glob)
{
    const bool is_negated = glob[1] == '!' || glob[1] == '^';
    const char *first = glob + 1 + is_negated;
    const char *end = *first ? strchr(first + 1, ']') : NULL;
    if (!end)
        return NULL;
    clqi_write_text(writer, is_negated ? "[^" : "[");
    for (const char *at = first; at < end; at++)
        clqi_write_format(writer, "%s%c", strchr("\\[]", *at) ? "\\" : "", *at);
    clqi_write_text(writer, "]");
    return end;
}

static void write_glob(clqi_writer *writer, const char *glob)
{
    clqi_write_text(writer, "(?s)(?:^|\\.)");
    for (const char *at = glob; *at; at++) {
        const char *set_end = *at == '[' ? write_glob_set(writer, at) : NULL;
        if (set_end)
            at = set_end;
        else if (*at == '*' || *at == '?')
            clqi_write_text(writer, *at == '*' ? ".*" : ".");
        else
            clqi_write_format(writer, "\\x%02x", (unsigned char)*at);
    }
    clqi_write_text(writer, "(?:\\.|\\z)");
}

static clq_status compile(clqi_pattern *pattern, clq_error *error)
{
    const bool is_regular = strncmp(pattern->text, "re:", 3) == 0;
    clqi_writer writer = {0};
    if (is_regular)
        clqi_write_text(&writer, pattern->text + 3);
    else
        write_glob(&writer, pattern->text);
    char *expression = NULL;
    size_t length = 0;
    CLQI_TRY(clqi_writer_finish(&writer, &expression, &length, error));
    int code = 0;
    PCRE2_SIZE position = 0;
    pattern->code =
        pcre2_compile((PCRE2_SPTR)expression, length, is_regular ? PCRE2_ANCHORED : 0, &code, &position, NULL);
    free(expression);
    if (!pattern->code && code != PCRE2_ERROR_HEAP_FAILED) {
        PCRE2_UCHAR cause[256];
        pcre2_get_error_message(code, cause, sizeof cause);
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the pattern '%s' is wrong: %s", pattern->text, (char *)cause);
    }
    pattern->match = pcre2_match_data_create(1, NULL);
    if (!pattern->code || !pattern->match)
        return CLQI_OUT_OF_MEMORY(error);
    (void)pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE); /* without it matching is only slower */
    return CLQ_OK;
}

clq_status clqi_pattern_create(const char *text, size_t length, clqi_pattern **pattern, clq_error *error)
{
    *pattern = NULL;
    if (length == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a pattern is empty");
    clqi_pattern *made = calloc(1, sizeof *made + length + 1);
    if (!made)
        return CLQI_OUT_OF_MEMORY(error);
    memcpy(made->text, text, length);
    const clq_status status = compile(made, error);
    if (status == CLQ_OK)
        *pattern = made;
    else
        clqi_pattern_destroy(made);
    return status;
}

void clqi_pattern_destroy(clqi_pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}

clq_status clqi_pattern_match(clqi_pattern *pattern, const char *name, size_t length, bool *matches, clq_error *error)
{
    const int result = pcre2_match(pattern->code, (PCRE2_SPTR)name, length, 0, 0, pattern->match, NULL);
    *matches = result >= 0;
    pattern->was_used |= *matches;
    if (result == PCRE2_ERROR_NOMEMORY)
        return CLQI_OUT_OF_MEMORY(error);
    if (result < PCRE2_ERROR_NOMATCH)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the pattern '%s' takes too long on '%.*s'", pattern->text,
                         (int)length, name);
    return CLQ_OK;
}

const char *clqi_pattern_text(const clqi_pattern *pattern)
{
    return pattern->text;
}

bool clqi_pattern_was_used(const clqi_pattern *pattern)
{
    return pattern->was_used;
}

clq_status clqi_pattern_list_add(clqi_pattern_list *list, const char *text, size_t length, clq_error *error)
{
    clqi_pattern **patterns = (clqi_pattern **)realloc((void *)list->patterns, (list->count + 1) * sizeof(void *));
    if (!patterns)
        return CLQI_OUT_OF_MEMORY(error);
    list->patterns = patterns;
    return clqi_pattern_create(text, length, &patterns[list->count++], error);
}

void clqi_pattern_list_free(const clqi_pattern_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        clqi_pattern_destroy(list->patterns[i]);
    free((void *)list->patterns);
}
