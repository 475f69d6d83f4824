#include "io/writer.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Makes room for `bytes` more and a zero byte. */
static bool reserve(clqi_writer *writer, size_t bytes)
{
    if (!writer->failed && bytes >= writer->capacity - writer->length) {
        const size_t capacity = 2 * writer->capacity + bytes + 256;
        char *grown = realloc(writer->chars, capacity);
        writer->failed = !grown;
        if (grown) {
            writer->chars = grown;
            writer->capacity = capacity;
        }
    }
    return !writer->failed;
}

void clqi_write_bytes(clqi_writer *writer, const void *source, size_t bytes)
{
    if (!reserve(writer, bytes))
        return;
    memcpy(writer->chars + writer->length, source, bytes);
    writer->length += bytes;
    writer->chars[writer->length] = '\0';
}

void clqi_write_text(clqi_writer *writer, const char *text)
{
    clqi_write_bytes(writer, text, strlen(text));
}

/* Returns this thread's locale, for leave_c_locale(). */
static locale_t enter_c_locale(clqi_writer *writer)
{
    const locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    writer->failed |= !c;
    return c ? uselocale(c) : (locale_t)0;
}

static void leave_c_locale(locale_t callers)
{
    if (callers)
        freelocale(uselocale(callers));
}

void clqi_write_format(clqi_writer *writer, const char *format, ...)
{
    const locale_t callers = enter_c_locale(writer);
    for (size_t needed = 0; reserve(writer, needed);) {
        const size_t room = writer->capacity - writer->length;
        va_list arguments;
        va_start(arguments, format);
        const int added = vsnprintf(writer->chars + writer->length, room, format, arguments);
        va_end(arguments);
        writer->failed = added < 0;
        needed = (size_t)added;
        if (needed < room) {
            writer->length += needed;
            break;
        }
    }
    leave_c_locale(callers);
}

void clqi_write_real(clqi_writer *writer, double value)
{
    char text[32] = "";
    const locale_t callers = enter_c_locale(writer);
    /* %g drops trailing zeros, so DBL_DIG also finds every shorter form of a normal number. */
    for (int digits = fabs(value) < DBL_MIN ? 1 : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    leave_c_locale(callers);
    clqi_write_text(writer, text);
    if (!strpbrk(text, ".e"))
        clqi_write_text(writer, ".0");
}

void clqi_write_json_string(clqi_writer *writer, const char *text)
{
    static const char escaped[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    clqi_write_text(writer, "\"");
    for (;; text++) {
        size_t plain = 0;
        while ((unsigned char)text[plain] >= 0x20 && text[plain] != '"' && text[plain] != '\\')
            plain++;
        clqi_write_bytes(writer, text, plain);
        text += plain;
        if (!*text)
            break;
        const char *found = strchr(escaped, *text);
        if (found)
            clqi_write_format(writer, "\\%c", letters[found - escaped]);
        else
            clqi_write_format(writer, "\\u%04x", *text);
    }
    clqi_write_text(writer, "\"");
}

void clqi_write_xml_text(clqi_writer *writer, const char *text)
{
    static const char markup[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
    const size_t start = writer->length;
    for (;; text++) {
        const size_t plain = strcspn(text, markup);
        clqi_write_bytes(writer, text, plain);
        text += plain;
        if (!*text)
            break;
        clqi_write_text(writer, entities[strchr(markup, *text) - markup]);
    }
    if (!writer->failed)
        clq_make_printable(writer->chars + start);
}

clq_status clqi_writer_finish(clqi_writer *writer, char **text, size_t *bytes, clq_error *error)
{
    clqi_write_text(writer, "");
    const clqi_writer finished = *writer;
    *writer = (clqi_writer){0};
    *text = NULL;
    if (finished.failed) {
        free(finished.chars);
        return CLQI_OUT_OF_MEMORY(error);
    }
    *text = finished.chars;
    if (bytes)
        *bytes = finished.length;
    return CLQ_OK;
}
