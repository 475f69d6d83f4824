#include "containers/compressed_tensors/matcher.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "model/pattern.h"

typedef struct expression {
    clqi_pattern *pattern;
    const char *ending; /* that every match has; it spares most of the matching */
    size_t ending_length;
} expression;

struct clqi_matcher {
    json_t *names;
    size_t count;
    expression expressions[];
};

/* Looks only at expressions whose last word cannot be optional, of another case or part of an escape. */
static void find_ending(const char *text, expression *made)
{
    const size_t length = strlen(text);
    if (text[length - 1] != '$' || strchr(text, '|') || strstr(text, "(?"))
        return;
    size_t start = length - 1;
    while (isalnum((unsigned char)text[start - 1]) || text[start - 1] == '_')
        start--;
    if (text[start - 1] != '\\') {
        made->ending = text + start;
        made->ending_length = length - 1 - start;
    }
}

clq_status clqi_matcher_create(const json_t *entries, clqi_matcher **matcher, clq_error *error)
{
    clqi_matcher *made = *matcher = calloc(1, sizeof *made + json_array_size(entries) * sizeof(expression));
    if (made)
        made->names = json_object();
    if (!made || !made->names)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        const char *text = json_string_value(entry);
        if (text && strncmp(text, "re:", strlen("re:")) == 0) {
            expression *next = &made->expressions[made->count];
            CLQI_TRY(clqi_pattern_create(text, strlen(text), &next->pattern, error));
            find_ending(text, next);
            made->count++;
        } else if (text && json_object_set_nocheck(made->names, text, entry)) {
            return CLQI_OUT_OF_MEMORY(error);
        }
    }
    return CLQ_OK;
}

void clqi_matcher_destroy(clqi_matcher *matcher)
{
    if (!matcher)
        return;
    for (size_t i = 0; i < matcher->count; i++)
        clqi_pattern_destroy(matcher->expressions[i].pattern);
    json_decref(matcher->names);
    free(matcher);
}

clq_status clqi_matcher_find(const clqi_matcher *matcher, const char *name, const char **entry, clq_error *error)
{
    const size_t length = strlen(name);
    *entry = json_string_value(json_object_get(matcher->names, name));
    for (const expression *at = matcher->expressions; !*entry && at < matcher->expressions + matcher->count; at++) {
        if (at->ending && (at->ending_length > length ||
                           memcmp(name + length - at->ending_length, at->ending, at->ending_length) != 0))
            continue;
        bool matches = false;
        CLQI_TRY(clqi_pattern_match(at->pattern, name, length, &matches, error));
        *entry = matches ? clqi_pattern_text(at->pattern) : NULL;
    }
    return CLQ_OK;
}
