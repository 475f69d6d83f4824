#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

const char *clq_version(void)
{
    return CLQI_VERSION;
}

static bool is_printable(uint32_t point)
{
    const bool is_control = point < 0x20 || (point >= 0x7F && point < 0xA0);
    const bool reorders_text = (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
    const bool is_not_xml = point == 0xFFFE || point == 0xFFFF;
    return !is_control && !reorders_text && !is_not_xml;
}

void clq_make_printable(char *text)
{
    while (*text) {
        uint32_t point = 0;
        const size_t length = clqi_utf8_decode(text, &point);
        if (length > 0 && is_printable(point))
            text += length;
        else
            *text++ = '?';
    }
}

/* A message ends with its cause, so one that is too long loses its middle. */
static void store_message(clq_error *error, const char *message)
{
    const size_t length = strlen(message);
    const int kept = (int)(sizeof error->message - sizeof "...") / 2;
    if (length < sizeof error->message)
        memcpy(error->message, message, length + 1);
    else
        snprintf(error->message, sizeof error->message, "%.*s...%.*s", kept, message, kept, message + length - kept);
    clq_make_printable(error->message);
}

void clqi_error_set(clq_error *error, clq_status status, const char *format, ...)
{
    if (!error)
        return;
    char message[16384];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error->status = status;
    store_message(error, message);
}

void clqi_error_prefix(clq_error *error, const char *format, ...)
{
    if (!error)
        return;
    char prefix[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    clqi_error_set(error, error->status, "%s: %s", prefix, error->message);
}
