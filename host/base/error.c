#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *clq_version(void)
{
    return CLQI_VERSION;
}

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_length(const unsigned char *text)
{
    if (text[0] < 0x80)
        return text[0] >= 0x20 && text[0] != 0x7F;
    if (text[0] < 0xC2 || text[0] > 0xF4)
        return 0;
    const size_t length = text[0] < 0xE0 ? 2 : text[0] < 0xF0 ? 3 : 4;
    uint32_t point = text[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3FU);
    }
    const uint32_t least = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
    const bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
    const bool reorders_text = (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
    const bool is_not_xml = point == 0xFFFE || point == 0xFFFF;
    return point < least || point > 0x10FFFF || is_surrogate || reorders_text || is_not_xml ? 0 : length;
}

void clq_make_printable(char *text)
{
    while (*text) {
        const size_t length = printable_length((const unsigned char *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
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
