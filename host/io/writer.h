/* Text of any length, built in memory. */
#ifndef CLQI_IO_WRITER_H
#define CLQI_IO_WRITER_H

#include "base/error.h"

/* Starts as {0}. A failure is remembered, so only clqi_writer_finish() needs a check. */
typedef struct clqi_writer {
    char *chars;
    size_t length;
    size_t capacity;
    bool failed;
} clqi_writer;

void clqi_write_bytes(clqi_writer *writer, const void *source, size_t bytes);
void clqi_write_text(clqi_writer *writer, const char *text);

/* Works like printf(), but writes a decimal point in every locale. */
void clqi_write_format(clqi_writer *writer, const char *format, ...) CLQI_PRINTF(2);

/* Writes the fewest digits that read back as the same finite `value`, always with a point or an exponent. */
void clqi_write_real(clqi_writer *writer, double value);

/* Writes UTF-8 `text` as a JSON string, with its quotes. */
void clqi_write_json_string(clqi_writer *writer, const char *text);

/* Writes any bytes as XML text or an attribute's value. Markup is escaped, and what is not printable becomes '?'. */
void clqi_write_xml_text(clqi_writer *writer, const char *text);

/* Hands over the text, which ends with a zero byte. Release it with free(). If any write failed, this releases the text
 * and fails too. `bytes` may be NULL. */
clq_status clqi_writer_finish(clqi_writer *writer, char **text, size_t *bytes, clq_error *error);

#endif
