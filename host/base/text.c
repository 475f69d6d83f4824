#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/size.h"

void clqi_text_append(clqi_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int added = vsnprintf(text->chars + text->length, sizeof text->chars - text->length, format, arguments);
    va_end(arguments);
    if (added > 0)
        text->length = clqi_min(text->length + (size_t)added, sizeof text->chars - 1);
}

void clqi_text_append_list(clqi_text *text, const uint64_t *numbers, size_t count)
{
    clqi_text_append(text, "[");
    for (size_t i = 0; i < count; i++)
        clqi_text_append(text, "%s%" PRIu64, i ? ", " : "", numbers[i]);
    clqi_text_append(text, "]");
}

clq_status clqi_parse_name(const char *what, const char *name, const char *const *names, size_t count, size_t *index,
                           clq_error *error)
{
    for (size_t i = 0; name && i < count; i++) {
        if (names[i] && strcasecmp(name, names[i]) == 0) {
            *index = i;
            return CLQ_OK;
        }
    }
    clqi_text valid = {0};
    for (size_t i = 0; i < count; i++)
        if (names[i])
            clqi_text_append(&valid, "%s%s", valid.length ? ", " : "", names[i]);
    if (!name)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "no %s is given; choose from %s", what, valid.chars);
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown %s '%s'; choose from %s", what, name, valid.chars);
}
