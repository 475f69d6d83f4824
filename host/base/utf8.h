/* Decoding UTF-8. */
#ifndef CLQI_BASE_UTF8_H
#define CLQI_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Decodes the first character of `text` and returns its length in bytes. Returns 0 for a sequence that is cut short or
 * overlong, a surrogate, or a code point past U+10FFFF. It never reads past a zero byte. */
size_t clqi_utf8_decode(const char *text, uint32_t *point);

bool clqi_is_utf8(const char *text);

#endif
