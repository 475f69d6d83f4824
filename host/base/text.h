/* Building a string in a fixed buffer, and parsing names. */
#ifndef CLQI_BASE_TEXT_H
#define CLQI_BASE_TEXT_H

#include "base/error.h"

/* Starts as {0}. What does not fit is cut off. */
typedef struct clqi_text {
    char chars[1024];
    size_t length;
} clqi_text;

void clqi_text_append(clqi_text *text, const char *format, ...) CLQI_PRINTF(2);

/* Appends "[1, 2, 3]". */
void clqi_text_append_list(clqi_text *text, const uint64_t *numbers, size_t count);

/* Finds `name` among `names`, whose NULL entries are skipped. The error says "unknown WHAT" and lists them. */
clq_status clqi_parse_name(const char *what, const char *name, const char *const *names, size_t count, size_t *index,
                           clq_error *error);

#endif
